// WAV files.
#pragma once

#include <filesystem>

#include "ingot/ports.h"

namespace ingot::cli {

/// With the input's axes. The samples run from -1 to 1, or over the range of int16 for an input of that type.
Tensor read_sound(const std::filesystem::path& path, const TensorInfo& input);

}  // namespace ingot::cli
