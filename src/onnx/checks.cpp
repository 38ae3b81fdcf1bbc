#include "onnx/checks.h"

#include <algorithm>

#include "base/error.h"
#include "graph/fold.h"
#include "graph/intervals.h"

namespace ingot::onnx {
namespace {

/// The elements at the two ends of a constant, or all of a small tensor of sizes. Guards can check those.
std::optional<Shape> known_ends(Var x) {
  const Graph& graph = x.builder->graph();
  const LazyTensor* constant = stored_constant(graph, x.id);
  if (!constant) return known_extents(graph, x.id);
  if (constant->count() == 0) return Shape();
  // No extent comes near these, and their negatives exist.
  constexpr int64_t kFar = int64_t{1} << 60;
  const Tensor values = constant->get();
  const auto [low, high] = std::ranges::minmax(std::span(values.data<int64_t>(), values.count()));
  return Shape{std::clamp(low, -kFar, kFar), std::clamp(high, -kFar, kFar)};
}

bool is_always_within(Var x, const Expr& bound) {
  const Graph& graph = x.builder->graph();
  const Interval interval = interval_of(graph, x.id);
  const auto least = static_cast<double>(bound.range().lo);
  if (interval.lo >= -least && interval.hi < least) return true;
  ValueId source = x.id;
  while (graph.made_by<op::Reshape>(source) || graph.made_by<op::Broadcast>(source))
    source = graph.producer(source).inputs[0];
  const auto* iota = graph.made_by<op::Iota>(source);
  return iota && (bound - iota->count).range().lo >= 0;
}

/// `expected` describes the range -bound ... bound - 1.
Var checked(Fn check, Var x, const Expr& bound, std::string_view expected) {
  x = cast(x, DType::I64);
  if (const std::optional<Shape> ends = known_ends(x)) {
    for (const Expr& end : *ends) {
      const std::string reason = fmt::format("expected {}, found {}", expected, end.str());
      x.builder->require(bound - 1 - end, reason);
      x.builder->require(bound + end, reason);
    }
    return x;
  }
  return is_always_within(x, bound) ? x : map(check, {x, bound});
}

}  // namespace

Var checked_indices(Var indices, const Expr& extent) {
  if (is_float(indices.dtype())) fail("expected integer indices, found {}", name_of(indices.dtype()));
  return checked(Fn::CheckIndex, indices, extent, fmt::format("indices within an extent of {}", extent.str()));
}

Var wrap_indices(Var indices, const Expr& extent) {
  indices = checked_indices(indices, extent);
  const std::optional<Shape> ends = known_ends(indices);
  if (ends && std::ranges::all_of(*ends, [](const Expr& end) { return end.range().lo >= 0; })) return indices;
  return select(indices < 0, indices + extent, indices);
}

Var checked_positions(Var indices, const Expr& extent) {
  indices = cast(indices, DType::I64);
  return checked_indices(select(indices < 0, indices - extent, indices), extent);
}

Var checked_append(Var lacking) { return map(Fn::CheckAppend, {2 * lacking, 1}); }

Var checked_int32(Var integers) {
  return cast(checked(Fn::CheckFit, integers, int64_t{1} << 31, "values that fit int32"), DType::I32);
}

}  // namespace ingot::onnx
