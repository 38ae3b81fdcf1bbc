// Builds the engine, and then becomes the server, which is the Python package ingot.serve.
#include <sys/mman.h>

#include <cstring>
#include <fstream>

#include "errors.h"
#include "open.h"
#include "python_command.h"
#include "terminal.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

/// A file in memory, which outlives `exec` and leaves nothing behind.
std::string hand_over(const Engine& engine) {
  const Tensor bytes = engine.serialize();
  const int descriptor = memfd_create("engine", 0);
  const std::string path = fmt::format("/proc/self/fd/{}", descriptor);
  std::ofstream file(path, std::ios::binary);
  file.write(bytes.data<char>(), static_cast<std::streamsize>(bytes.bytes())).flush();
  if (!file) fail("cannot hand the engine to the server: {}", std::strerror(errno));
  return fmt::format("--engine-descriptor={}", descriptor);
}

}  // namespace

void serve_command(const Arguments& arguments) {
  if (arguments.device.starts_with("cuda:")) {
    fail<UsageError>("Ray gives each replica its GPU, so use --device cuda; CUDA_VISIBLE_DEVICES limits the choice");
  }
  PythonCommand command("ingot.serve", "serve");
  command.words.push_back("--name=" + fs::path(arguments.model).stem().string());
  for (const auto& [flag, value] : arguments.serving) command.words.push_back(fmt::format("{}={}", flag, value));
  for (const std::string& plugin : arguments.plugins)
    command.words.push_back("--plugin=" + fs::absolute(plugin).string());
  // Without an engine the server only checks its settings, so that a fault in them shows before a long build.
  command.run_or_exit();

  // The machine from which a cluster is joined often has no GPU. Its replicas then build for their own.
  const bool elsewhere = arguments.serving.contains("--address") && arguments.device == "cuda" && gpu_count() == 0;
  Arguments here = arguments;
  if (elsewhere) here.device = "cpu";
  const Engine engine = open_engine(here);
  command.words.emplace_back(elsewhere || engine.device() != "cpu" ? "--device=cuda" : "--device=cpu");
  command.words.push_back(elsewhere && is_engine(arguments.model) ? "--engine=" + arguments.model : hand_over(engine));
  stop_if_interrupted();
  command.become();
}

}  // namespace ingot::cli
