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

/// An input that a context fills with an output of its last run.
struct StateInfo {
  TensorInfo input;
  std::string output;
  std::optional<int> axis;  // along which it grows
};

/// What an engine takes and gives, whether or not it has a plan for it yet. A plan's inputs are `inputs`, the states
/// and the cache flag, and its outputs are `outputs` and the states.
struct Signature {
  std::vector<TensorInfo> inputs, outputs;
  /// By profile, then by input. There is at least one profile.
  std::vector<std::vector<InputLimits>> limits;
  std::vector<TensorInfo> optional_inputs = {};
  std::vector<StateInfo> states = {};
  /// The input by which a merged decoder is told whether there is a cache.
  std::optional<TensorInfo> cache_flag = {};

  size_t input_count() const { return inputs.size() + states.size() + (cache_flag ? 1 : 0); }
  /// All that a run may leave out: the optional inputs, the states and the flag.
  std::vector<TensorInfo> omissible_inputs() const;
  /// By its position among a plan's.
  const TensorInfo& input(size_t k) const;
  /// The shape with which a state or the flag starts, given those of `inputs`. It is empty along the growing axis.
  /// Another dynamic extent is that of the same name, or else the batch.
  Dims starting_dims(size_t k, std::span<const Dims* const> shapes) const;
  /// A run's inputs, with zeros of that shape for those that it leaves out. If it lacks one of `inputs`, it gets none.
  Tensors with_starting_states(Tensors given) const;
};

}  // namespace ingot
