#include "base/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/cpu_quota.h"
#include "base/error.h"
#include "base/parallel.h"
#include "ingot/draft_file.h"

namespace ingot {
namespace {

struct File {
  int descriptor;

  explicit File(int opened) : descriptor(opened) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor >= 0) close(descriptor);
  }
};

std::string last_error() { return std::generic_category().message(errno); }

bool write_all(int descriptor, std::span<const std::string_view> parts) {
  for (std::string_view part : parts) {
    while (!part.empty()) {
      const ssize_t written = write(descriptor, part.data(), part.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) part.remove_prefix(written);
    }
  }
  return true;
}

}  // namespace

Tensor read_file(const std::filesystem::path& path, std::string_view role, int64_t most) {
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) {
    fail("cannot open {} '{}': {}", role, path.string(), last_error());
  }
  if (!S_ISREG(status.st_mode)) {
    fail("cannot open {} '{}': expected a file, found {}", role, path.string(),
         S_ISDIR(status.st_mode) ? "a folder" : "a pipe or device");
  }
  const int64_t size = std::min<int64_t>(status.st_size, most);
  constexpr size_t kPage = 4096;
  const std::shared_ptr<void> memory = allocate_aligned(size, kPage);
  if (!memory)
    fail(ErrorKind::OutOfMemory, "out of host memory for the {} bytes of {} '{}'", size, role, path.string());
  // Touching fresh memory costs more than a fast disk does, so a large file is read on all cores.
  constexpr int64_t kPiece = 64 << 20;
  std::vector<int64_t> ends(size / kPiece + 1, size);  // where each piece has found the file to end
  const auto read_piece = [&](size_t piece) {
    int64_t done = static_cast<int64_t>(piece) * kPiece;
    for (const int64_t end = std::min(done + kPiece, size); done < end && done < ends[piece];) {
      const ssize_t count = pread(file.descriptor, static_cast<char*>(memory.get()) + done, end - done, done);
      if (count < 0 && errno != EINTR) fail("cannot read {} '{}': {}", role, path.string(), last_error());
      if (count == 0) ends[piece] = done;
      if (count > 0) done += count;
    }
  };
  ends.size() == 1 ? read_piece(0) : run_jobs(ends.size(), read_piece);
  return {DType::U8, {std::ranges::min(ends)}, memory};
}

void write_file(const std::filesystem::path& path, std::span<const std::string_view> parts, Durability durability) {
  try {
    DraftFile draft(path);
    if (!write_all(draft.descriptor(), parts) || (durability == Durability::Synced && fsync(draft.descriptor()) != 0)) {
      throw Error(last_error());
    }
    draft.finish();
  } catch (const Error& error) {
    throw error.within(fmt::format("cannot write '{}'", path.string()));
  }
}

void* open_library(const std::filesystem::path& path, std::string& error, Linking linking) {
  void* library = dlopen(path.c_str(), (linking == Linking::AtOnce ? RTLD_NOW : RTLD_LAZY) | RTLD_LOCAL);
  if (library == nullptr) error = dlerror();
  return library;
}

void* loaded_library(const std::string& name) { return dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::filesystem::path library_path(const void* address) {
  Dl_info found{};
  if (address == nullptr) address = reinterpret_cast<const void*>(&library_path);
  if (dladdr(address, &found) == 0) return {};
  std::error_code ignored;
  return std::filesystem::absolute(found.dli_fname, ignored).lexically_normal();
}

std::shared_ptr<void> allocate_aligned(size_t bytes, size_t alignment) {
  constexpr size_t kHugePage = 2 << 20;
  const size_t whole = (bytes / alignment + 1) * alignment;
  void* memory = whole > bytes ? std::aligned_alloc(alignment, whole) : nullptr;
  if (memory == nullptr) return nullptr;
  void* first = memory;
  if (std::align(kHugePage, kHugePage, first, bytes)) madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {memory, std::free};
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int processor_count() {
  cpu_set_t allowed;
  const int count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  static const std::optional<int> quota = cpu_quota();
  return std::min(count, quota.value_or(count));
}

size_t physical_memory_bytes() { return static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)); }

bool stderr_is_terminal() { return isatty(STDERR_FILENO) == 1; }

}  // namespace ingot
