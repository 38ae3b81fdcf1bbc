#include "python_command.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "errors.h"
#include "terminal.h"

namespace ingot::cli {

// With -m, files in the working folder, such as a downloaded model's, could stand in for the packages.
PythonCommand::PythonCommand(const std::string& module, std::string extra) : extra_(std::move(extra)) {
  const char* python = std::getenv("INGOT_PYTHON");
  words = {python != nullptr ? python : "python3", "-c",
           fmt::format("import importlib.util, runpy, sys; del sys.path[0]; importlib.util.find_spec('ingot') or "
                       "sys.exit(f'ingot: error: {{sys.executable}} lacks Ingot. Set INGOT_PYTHON to a Python that has "
                       "ingot-runtime[{}]'); runpy.run_module('{}', run_name='__main__', alter_sys=True)",
                       extra_, module)};
}

void PythonCommand::run_or_exit() {
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, words[0].c_str(), nullptr, nullptr, argv().data(), environ))
    cannot_start(error);
  int status = 0;
  waitpid(child, &status, 0);
  stop_if_interrupted();
  if (status != 0) std::_Exit(WIFEXITED(status) ? WEXITSTATUS(status) : kFailure);
}

void PythonCommand::become() {
  execvp(words[0].c_str(), argv().data());
  cannot_start(errno);
}

std::vector<char*> PythonCommand::argv() {
  std::vector<char*> all;
  for (std::string& word : words) all.push_back(word.data());
  all.push_back(nullptr);
  return all;
}

void PythonCommand::cannot_start(int error) const {
  fail("cannot start '{}': {}. Set INGOT_PYTHON to a Python that has ingot-runtime[{}]", words[0], std::strerror(error),
       extra_);
}

}  // namespace ingot::cli
