// How the runtime gets a plan that it lacks, without knowing the compiler.
#pragma once

#include <map>

#include "base/value_ranges.h"
#include "ingot/ports.h"
#include "plan/plan.h"

namespace ingot::runtime {

/// The inputs of one run, in the model's order.
struct Request {
  std::span<const Dims* const> shapes;
  /// A host copy of an input's elements. It may wait for the device.
  std::function<Tensor(size_t input)> value;
};

/// A plan whose ranges hold one request's shapes, for these values of some of its inputs.
struct Specialization {
  Plan plan;
  std::map<size_t, Tensor> values;
};

class Specializer {
 public:
  virtual ~Specializer() = default;
  /// Called by one thread at a time.
  virtual Specialization specialize(const Request& request) = 0;
  /// Learns from the inputs of a run that overflowed or underflowed, for all plans from now on, and gives new ones for
  /// the profiles. Gives nothing if that value cannot be widened.
  virtual std::optional<std::vector<Plan>> widen(const DataCheck& /*fault*/, const Tensors& /*inputs*/) {
    return std::nullopt;
  }
  /// All that it has learnt so.
  virtual Widening widening() const { return {}; }
};

}  // namespace ingot::runtime
