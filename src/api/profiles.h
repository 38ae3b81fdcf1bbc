#pragma once

#include "onnx/import.h"

namespace ingot::api {

/// The profiles with whole names for their wildcards, and with the ranges that named dimensions give to the inputs that
/// they leave out. Throws for a dimension that the model does not have.
std::vector<Profile> resolve_profiles(const std::vector<onnx::Declaration>& inputs, std::vector<Profile> profiles,
                                      const std::map<std::string, DimRange>& dims);

}  // namespace ingot::api
