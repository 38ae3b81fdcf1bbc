#pragma once

#include <span>

#include "ingot/options.h"
#include "ingot/ports.h"

namespace ingot::cli {

std::vector<std::string_view> split(std::string_view text, std::string_view separators);

/// `option` is what an error names.
Dims parse_shape(std::string_view text, std::string_view option);

/// Reads --shape arguments: NAME=SHAPE or NAME=MIN:OPT:MAX, where a model's only input needs no NAME=. An input's k-th
/// mention belongs to profile k, and an input that is named once belongs to every profile.
/// `inputs` is called only for a name that is missing or has spaces around it. Without it, names stay as typed.
std::vector<Profile> parse_profiles(const std::vector<std::string>& arguments,
                                    const std::function<std::vector<TensorInfo>()>& inputs = {});

/// Reads --dim arguments: NAME=SIZE or NAME=MIN:OPT:MAX.
std::map<std::string, DimRange> parse_dims(const std::vector<std::string>& arguments);

/// Puts together again the shapes that a shell has cut at their spaces, as in `--shape x = 1 3 8 8`.
std::vector<std::string> join_shape_words(std::span<const std::string> words);

}  // namespace ingot::cli
