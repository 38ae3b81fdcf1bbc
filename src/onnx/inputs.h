// The graph's inputs, from their declarations and a profile.
#pragma once

#include "graph/builder.h"
#include "onnx/open_sizes.h"

namespace ingot::onnx {

/// A fixed first extent that the profile changes. It is always a symbol, the last one, so that it can be followed.
struct BatchChange {
  Symbol symbol;
  int64_t declared = 1;
  std::optional<int64_t> single;  // set when the profile asks for one batch, not a range
};

/// Checks the profile, and adds the sizes and the inputs. An open extent that `open` does not list is unbounded.
std::optional<BatchChange> add_inputs(Builder& builder, const std::vector<Declaration>& inputs, const Profile& profile,
                                      std::span<const OpenSize> open);

}  // namespace ingot::onnx
