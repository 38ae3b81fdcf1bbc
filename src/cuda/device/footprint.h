// The memory that steps touch, which decides the edges of a CUDA graph.
#pragma once

#include "plan/plan.h"

namespace ingot::cuda {

/// What a step may read and write, in any variant and at any size.
class Footprint {
 public:
  /// One that conflicts with every other.
  Footprint() = default;
  Footprint(const Plan& plan, const PlanStep& step);

  /// Whether one writes memory that the other uses, so that they must run in their order.
  bool conflicts(const Footprint& other) const;

 private:
  /// Bytes of the arena. A port or a slot has one negative place to itself.
  struct Span {
    int64_t begin, end;
  };

  std::vector<Span> reads_, writes_;
  bool is_barrier_ = true;
};

}  // namespace ingot::cuda
