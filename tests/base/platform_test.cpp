#include "base/platform.h"

#include <gmock/gmock.h>

#include <array>

#include "base/files.h"
#include "base/platform/links.h"
#include "base/tensors.h"
#include "base/workers.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;
using testing::EndsWith, testing::HasSubstr, testing::ThrowsMessage;

/// No code page has all of these, and the last takes two units of UTF-16.
constexpr std::string_view kOddName = "modèle 模型 образ 🧊";

void put_text(const fs::path& path, std::string_view text) { write_file(path, {&text, 1}); }
std::string text_in(const fs::path& path) { return std::string(as_text(read_file(path, "the test file"))); }
fs::path beside_test(const std::string& name) { return library_path().replace_filename(name); }
fs::path child_program() { return beside_test(std::string("base_child") + kProgramSuffix); }

class Platform : public testing::Test {
 protected:
  void SetUp() override { fs::create_directory(folder); }

  fs::path copy_of(const fs::path& file) const {
    fs::copy_file(file, folder / file.filename());
    return folder / file.filename();
  }

  const TemporaryFolder root;
  const fs::path folder = root.path() / path_from_utf8(kOddName);
  const fs::path file = folder / path_from_utf8(kOddName);
};

TEST_F(Platform, NamesKeepTheirScripts) {
  put_text(file, "line\r\n\x1a\n");
  EXPECT_EQ(text_in(file), "line\r\n\x1a\n");
  EXPECT_EQ(fs::directory_iterator(folder)->path().filename().u16string(), u"modèle 模型 образ 🧊");
  EXPECT_THAT([&] { text_in(folder); },
              ThrowsMessage<Error>(EndsWith(std::string(kOddName) + "': expected a file, found a folder")));
  EXPECT_THAT([] { text_in(kIsWindows ? "NUL" : "/dev/null"); }, ThrowsMessage<Error>(EndsWith("a pipe or device")));
  std::error_code error;
  EXPECT_EQ(real_path(folder / "." / file.filename(), error), real_path(folder, error) / file.filename());
  EXPECT_FALSE(error);
  real_path(folder / "absent", error);
  EXPECT_TRUE(error);
}

TEST_F(Platform, AFileThatIsOpenIsReplacedAndKeepsItsContent) {
  put_text(file, "old");
  {
    const OpenFile reader(open_file(file, FileAccess::Read));
    put_text(file, "newer");
    put_text(file, "newest");
    std::array<char, 8> bytes{};
    EXPECT_EQ(std::string_view(bytes.data(), read_at(reader.descriptor, 0, bytes.data(), bytes.size())), "old");
    EXPECT_EQ(text_in(file), "newest");
  }
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Platform, ATemporaryFolderGoesWithAllThatItHoldsAndNoMore) {
  put_text(file, "outside");
  fs::path path;
  {
    const TemporaryFolder temporary;
    path = temporary.path();
    fs::create_directories(path / "a" / "b");
    put_text(path / "a" / "b" / file.filename(), "inside");
    if (!kIsWindows) fs::create_directory_symlink(folder, path / "link");
  }
  EXPECT_FALSE(fs::exists(path));
  EXPECT_EQ(text_in(file), "outside");
}

TEST_F(Platform, OffsetsPassFourGigabytes) {
  constexpr int64_t kFar = (int64_t{1} << 32) + 5;
  put_text(file, "start of it");
  const OpenFile writer(open_file(file, FileAccess::Write)), reader(open_file(file, FileAccess::Read));
  write_at(writer.descriptor, kFar, "end", 3);
  EXPECT_EQ(size_of_file(reader.descriptor), kFar + 3);
  std::array<char, 8> bytes{};
  EXPECT_EQ(std::string_view(bytes.data(), read_at(reader.descriptor, kFar, bytes.data(), bytes.size())), "end");
  resize_file(writer.descriptor, 8);
  EXPECT_EQ(text_in(file), "start of");
}

TEST_F(Platform, LibrariesLoadByPathButNotFromTheWorkingFolder) {
  const fs::path copy = copy_of(beside_test(LIBRARY_NAME)), renamed = fs::path(copy).replace_filename("planted.dll");
  fs::copy_file(copy, renamed);
  const fs::path before = fs::current_path();
  fs::current_path(folder);
  std::string error;
  EXPECT_EQ(open_library(renamed.filename(), error), nullptr);
  fs::current_path(before);
  EXPECT_THAT(error, HasSubstr("planted.dll"));

  EXPECT_EQ(loaded_library(copy), nullptr);
  void* const library = open_library(copy, error);
  ASSERT_NE(library, nullptr) << error;
  EXPECT_EQ(loaded_library(copy), library);
  void* const answer = find_symbol(library, "answer");
  ASSERT_NE(answer, nullptr);
  EXPECT_EQ(reinterpret_cast<int (*)()>(answer)(), 42);
  EXPECT_EQ(library_path(answer), copy);
  EXPECT_EQ(find_symbol(library, "question"), nullptr);
}

TEST_F(Platform, AProgramGetsItsArgumentsAsTheyAre) {
  std::vector<std::string> command = {to_utf8(copy_of(child_program())), "print"};
  std::string expected, error;
  for (const char* word : {"", "a b", "\"", "ends\\", "\\\"x\\\\\"", "%PATH% $HOME & *", "*", kOddName.data()}) {
    command.emplace_back(word);
    expected += "<" + command.back() + ">";
  }
  EXPECT_EQ(run_program(command, error, file), 0) << error;
  EXPECT_EQ(text_in(file), expected);
  EXPECT_EQ(run_program({command[0], "fail"}, error, file), 3);
  EXPECT_THAT(text_in(file), HasSubstr("no luck"));

  const fs::path before = fs::current_path();
  fs::current_path(folder);
  EXPECT_EQ(run_program({"base_child", "print"}, error, file), std::nullopt);
  fs::current_path(before);
  EXPECT_NE(error, "");
}

WorkerJobs child_jobs(const char* task, std::vector<Message>& replies) {
  return {.command = {to_utf8(child_program()), task},
          .count = replies.size(),
          .request =
              [](size_t job) {
                return Message{std::to_string(job), "", std::string(job << 17, 'x')};
              },
          .finish = [&replies](size_t job, Message reply) { replies[job] = std::move(reply); }};
}

TEST(Workers, AnswerMessagesLargerThanTheStreamHolds) {
  std::vector<Message> replies(7);
  const WorkerJobs jobs = child_jobs("echo", replies);
  run_in_workers(jobs, 3);
  for (size_t job = 0; job < replies.size(); ++job) EXPECT_TRUE(replies[job] == jobs.request(job)) << job;
}

TEST(Workers, ThatFailSayWhy) {
  std::vector<Message> replies(7);
  WorkerJobs jobs = child_jobs("fail", replies);
  const auto run = [&] { run_in_workers(jobs, 2); };
  EXPECT_THAT(run, ThrowsMessage<Error>(EndsWith("ended with status 3: no luck")));
  jobs.command = {"/no/such/program"};
  EXPECT_THAT(run,
              ThrowsMessage<Error>(HasSubstr(kIsWindows ? "'/no/such/program': " : "'/no/such/program': No such")));
}

TEST(Workers, ThatHangAreStopped) {
  std::vector<Message> replies(3);
  WorkerJobs jobs = child_jobs("hang", replies);
  jobs.tick = [](size_t) { throw Error("enough"); };
  const auto start = std::chrono::steady_clock::now();
  EXPECT_THAT([&] { run_in_workers(jobs, 3); }, ThrowsMessage<Error>("enough"));
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::minutes(2));
}

}  // namespace
}  // namespace ingot
