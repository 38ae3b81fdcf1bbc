#include "base/files.h"

#include <algorithm>
#include <random>
#include <ranges>

#include "base/error.h"
#include "base/parallel.h"
#include "base/platform.h"
#include "base/platform/links.h"
#include "ingot/draft_file.h"

namespace ingot {
namespace {

template <class Action>
auto on_file(std::string_view verb, std::string_view role, const std::filesystem::path& path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw error.within(fmt::format("cannot {} {} '{}'", verb, role, to_utf8(path)));
  }
}

std::string unguessable_name(std::string_view prefix, std::string_view suffix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{}", prefix, random(), random(), suffix);
}

/// Also where the last link leads to no file yet.
std::filesystem::path behind_links(std::filesystem::path path) {
  if (std::error_code absent; kIsWindows) {
    if (std::filesystem::path real = real_path(path, absent); !absent) return real;
  }
  constexpr int kMostLinks = 40;
  for (int followed = 0; followed < kMostLinks; ++followed) {
    std::error_code no_link;
    const std::filesystem::path next = std::filesystem::read_symlink(path, no_link);
    if (no_link) return path;
    path = path.parent_path() / next;
  }
  throw Error(std::make_error_code(std::errc::too_many_symbolic_link_levels).message());
}

}  // namespace

Tensor read_file(const std::filesystem::path& path, std::string_view role, int64_t most) {
  const OpenFile file(on_file("open", role, path, [&] { return open_file(path, FileAccess::Read); }));
  const int64_t size = std::min(on_file("open", role, path, [&] { return size_of_file(file.descriptor); }), most);
  constexpr size_t kPage = 4096;
  const std::shared_ptr<void> memory = allocate_aligned(size, kPage);
  if (!memory)
    fail(ErrorKind::OutOfMemory, "out of host memory for the {} bytes of {} '{}'", size, role, to_utf8(path));
  // Touching fresh memory costs more than a fast disk does, so a large file is read on all cores.
  constexpr int64_t kPiece = 64 << 20;
  std::vector<int64_t> ends(size / kPiece + 1, size);  // where each piece has found the file to end
  const auto read_piece = [&](size_t piece) {
    const int64_t start = static_cast<int64_t>(piece) * kPiece, wanted = std::min(kPiece, size - start);
    const int64_t count = on_file("read", role, path, [&] {
      return read_at(file.descriptor, start, static_cast<char*>(memory.get()) + start, wanted);
    });
    if (count < wanted) ends[piece] = start + count;
  };
  ends.size() == 1 ? read_piece(0) : run_jobs(ends.size(), read_piece);
  return {DType::U8, {std::ranges::min(ends)}, memory};
}

void write_file(const std::filesystem::path& path, std::span<const std::string_view> parts, Durability durability) {
  try {
    DraftFile draft(path);
    int64_t offset = 0;
    for (const std::string_view part : parts) {
      write_at(draft.descriptor(), offset, part.data(), std::ssize(part));
      offset += std::ssize(part);
    }
    if (durability == Durability::Synced) sync_file(draft.descriptor());
    draft.finish();
  } catch (const Error& error) {
    throw error.within(fmt::format("cannot write '{}'", to_utf8(path)));
  }
}

DraftFile::DraftFile(const std::filesystem::path& destination)
    : target_(behind_links(destination)),
      path_(target_.parent_path() / unguessable_name(".ingot-", ".part")),
      descriptor_(create_draft(path_, destination)) {}

DraftFile::~DraftFile() {
  close_file(descriptor_);
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove(path_, ignored);
}

void DraftFile::finish() {
  install_draft(descriptor_, path_, target_);
  path_.clear();
}

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / unguessable_name("ingot-", "")) {
  on_file("make", "the temporary folder", path_, [&] { create_private_folder(path_); });
}

// MinGW's remove_all never returns if a file goes after it was listed, as one can that a child process had open.
TemporaryFolder::~TemporaryFolder() {
  std::vector<std::filesystem::path> paths = {path_};
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator at(path_, error), end; !error && at != end; at.increment(error))
    paths.push_back(at->path());
  for (const std::filesystem::path& path : std::views::reverse(paths)) std::filesystem::remove(path, error);
}

}  // namespace ingot
