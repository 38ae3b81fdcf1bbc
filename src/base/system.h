// Every call into the operating system, so that a port touches one file.
#pragma once

#include <filesystem>
#include <span>

#include "ingot/tensor.h"

namespace ingot {

/// The file's bytes, or the first `most`, as a U8 vector. `role` says what the file is for, as in "the model".
/// It is a copy: a mapping would change when the file is written, and end the process when it is cut.
Tensor read_file(const std::filesystem::path& path, std::string_view role, int64_t most = INT64_MAX);

/// Whether a write must outlast a power cut. Files that are checked on reading and can be made again need not.
enum class Durability : uint8_t { Synced, Cached };

/// Writes a DraftFile, so that `path` holds either its earlier content or all of `parts`.
void write_file(const std::filesystem::path& path, std::span<const std::string_view> parts,
                Durability durability = Durability::Synced);

/// When a library's own imports are looked up. One that is missing at its first call ends the process.
enum class Linking : uint8_t { AtFirstCall, AtOnce };

/// A shared library that stays loaded, or null with the loader's message in `error`.
void* open_library(const std::filesystem::path& path, std::string& error, Linking linking = Linking::AtFirstCall);
/// As `open_library`, but only if the process has loaded it already.
void* loaded_library(const std::string& name);
void* find_symbol(void* library, const char* name);
/// The file that holds the code at `address`; by default, Ingot's own.
std::filesystem::path library_path(const void* address = nullptr);

/// Null if there is no room. A large block asks for huge pages, which are several times faster to touch first.
std::shared_ptr<void> allocate_aligned(size_t bytes, size_t alignment);

/// The variable's value; empty when it is not set.
std::string environment(const char* name);

/// The processors that this process can keep busy, by its affinity mask and its control groups' quota.
int processor_count();

size_t physical_memory_bytes();

bool stderr_is_terminal();

}  // namespace ingot
