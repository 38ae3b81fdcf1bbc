#pragma once

#include "ingot/ports.h"
#include "shape/expr.h"

namespace ingot {

/// The shapes that one profile lets one input take. An open extent has Range::kUnbounded as its maximum.
struct InputLimits {
  bool any_rank = false;
  Dims min, max;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(any_rank, min, max);
  }
};

/// What an engine takes and gives, whether or not it has a plan for it yet.
struct Signature {
  std::vector<TensorInfo> inputs, outputs;
  /// By profile, then by input. There is at least one profile.
  std::vector<std::vector<InputLimits>> limits;
  std::vector<TensorInfo> optional_inputs = {};
};

}  // namespace ingot
