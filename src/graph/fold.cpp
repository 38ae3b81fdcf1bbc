#include "graph/fold.h"

#include <algorithm>
#include <numeric>

#include "base/lazy/recipes.h"
#include "base/tensors.h"
#include "graph/evaluate.h"

namespace ingot {
namespace {

using Extents = std::vector<Expr>;

// Beyond these, a result is better made on the device than stored, or than computed by the naive evaluator.
constexpr int64_t kMaxIota = 1 << 12, kMaxGrowth = 1 << 18, kMaxGathered = 1 << 22, kMaxProducts = 1 << 27;
constexpr int kMaxViews = 4;

template <class... Ops>
bool is(const Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

bool is_small(const Type& type) {
  const auto dims = constant_dims(type.shape);
  return dims && element_count(*dims) <= kMaxExtents;
}

/// Sizes that show in no shape can still hide in offsets.
bool has_constant_offsets(const Op& op) {
  const auto fixed = [](const WindowAxis& a) { return a.before.is_constant() && a.after.is_constant(); };
  if (const auto* slice = std::get_if<op::Slice>(&op)) return constant_dims(slice->starts).has_value();
  if (const auto* pad = std::get_if<op::Pad>(&op)) return constant_dims(pad->before) && constant_dims(pad->after);
  if (const auto* window = std::get_if<op::Window>(&op)) return std::ranges::all_of(window->axes, fixed);
  if (const auto* conv = std::get_if<op::Conv>(&op)) return std::ranges::all_of(conv->axes, fixed);
  return true;
}

bool is_view(const Op& op) { return is<op::Reshape, op::Transpose, op::Slice>(op); }

/// What lies under a value's few views. Those of a broadcast constant are not stored, but their readers may be.
ValueId under_views(const Graph& graph, ValueId value) {
  for (int depth = 0; depth < kMaxViews; ++depth) {
    const Node& node = graph.producer(value);
    if (!is_view(node.op) || !has_constant_offsets(node.op) || !constant_dims(graph.type(value).shape)) break;
    value = node.inputs[0];
  }
  return value;
}

Tensor seen_through_views(const Graph& graph, ValueId value) {
  if (std::optional<Tensor> tensor = known_tensor(graph, value)) return *tensor;
  const Node& view = graph.producer(value);
  return evaluate(view.op, {{seen_through_views(graph, view.inputs[0])}}, {});
}

std::optional<Tensor> fold_constants(const Graph& graph, const Op& op, std::span<const ValueId> inputs,
                                     const Dims& dims, DType dtype) {
  int64_t stored = 0, largest = element_count(dims);
  const int64_t count = largest;
  for (ValueId v : inputs) {
    const ValueId source = is_view(op) ? v : under_views(graph, v);
    const LazyTensor* constant = stored_constant(graph, source);
    const auto seen = constant_dims(graph.type(source).shape);
    if (!constant || !seen) return {};
    stored += constant->count();
    largest = std::max(largest, element_count(*seen));
  }
  int64_t limit = std::max(2 * stored, kMaxGrowth);
  if (is<op::Iota>(op)) limit = kMaxIota;
  // Gathering is slow where it is fused, as in the bias of an attention.
  if (is<op::Gather>(op)) limit = std::max(limit, kMaxGathered);
  if (is<op::Broadcast>(op)) limit = is_float(dtype) ? 0 : kMaxExtents;
  if (is<op::Pad>(op) && dtype == DType::Bool) {
    limit = std::min(limit,
                     kMaxMaskGrowth * std::clamp<int64_t>(product(graph.type(inputs[0]).shape).range().hi, 1, limit));
  }
  if (is_view(op)) limit = std::max(stored, kMaxExtents);
  if (largest > limit || !has_constant_offsets(op)) return {};
  if (is<op::Matmul, op::Conv>(op)) {
    const Shape& weights = graph.type(inputs[1]).shape;
    const Expr depth = is<op::Conv>(op) ? product(std::span(weights).subspan(1)) : weights[weights.size() - 2];
    if (depth.range().hi > kMaxProducts / count) return {};
  }
  std::vector<Tensor> operands;
  for (ValueId v : inputs) operands.push_back(seen_through_views(graph, v));
  return evaluate(op, operands, {});
}

/// The constant, if it is a weight: a large one, or one that is itself a recipe.
const LazyTensor* lazy_constant(const Graph& graph, ValueId value) {
  const auto* constant = graph.made_by<op::Constant>(value);
  return constant && (lazy::is_large(constant->value) || !constant->value.operands().empty()) ? &constant->value
                                                                                              : nullptr;
}

/// The recipe of a node that moves, converts or scales weights.
std::optional<LazyTensor> fold_lazily(const Graph& graph, const Op& op, std::span<const ValueId> inputs,
                                      const Dims& dims) {
  const auto weight = std::ranges::find_if(inputs, [&](ValueId v) { return lazy_constant(graph, v); });
  if (weight == inputs.end()) return {};
  const LazyTensor& x = *lazy_constant(graph, *weight);
  if (is<op::Reshape>(op)) return lazy::reshaped(x, dims);
  if (const auto* transpose = std::get_if<op::Transpose>(&op)) return lazy::transposed(x, transpose->order);
  if (const auto* cast = std::get_if<op::Cast>(&op)) return lazy::converted(x, cast->to);
  if (const auto* map = std::get_if<op::Map>(&op); map && map->fn == Fn::Mul && is_float(x.dtype())) {
    const LazyTensor* factors = stored_constant(graph, inputs[weight == inputs.begin() ? 1 : 0]);
    if (factors && factors->count() < x.count()) return lazy::scaled(x, *factors);
  }
  const auto* concat = std::get_if<op::Concat>(&op);
  if (!concat) return {};
  std::vector<LazyTensor> parts;
  for (const ValueId v : inputs) {
    const auto* part = graph.made_by<op::Constant>(v);
    if (!part) return {};
    parts.push_back(part->value);
  }
  return lazy::joined(std::move(parts), concat->axis);
}

/// 1 where a < b, else 0. The bounds usually settle it.
Expr less(const Expr& a, const Expr& b) { return min(max(b - a, 0), 1); }
Expr equal(const Expr& a, const Expr& b) { return 1 - less(a, b) - less(b, a); }

std::optional<Expr> apply(Fn fn, DType dtype, const Extents& x) {
  const bool logical = dtype == DType::Bool;
  const auto quotient = [&] { return max(x[0], 0) / x[1] - max(-x[0], 0) / x[1]; };
  switch (fn) {
    case Fn::Neg: return -x[0];
    case Fn::Abs: return max(x[0], 0) + max(-x[0], 0);
    case Fn::Sign: return min(max(x[0], -1), 1);
    case Fn::Add: return x[0] + x[1];
    case Fn::Sub: return x[0] - x[1];
    case Fn::Mul: return x[0] * x[1];
    case Fn::Div: return x[1].range().lo >= 0 ? std::optional(quotient()) : std::nullopt;
    case Fn::Rem: return x[1].range().lo > 0 ? std::optional(max(x[0], 0) % x[1] - max(-x[0], 0) % x[1]) : std::nullopt;
    case Fn::Min: return min(x[0], x[1]);
    case Fn::Max: return max(x[0], x[1]);
    case Fn::Equal: return equal(x[0], x[1]);
    case Fn::Less: return less(x[0], x[1]);
    case Fn::LessEqual: return 1 - less(x[1], x[0]);
    case Fn::Select: return x[0] * x[1] + (1 - x[0]) * x[2];
    case Fn::Not: return logical ? std::optional(1 - x[0]) : std::nullopt;
    case Fn::And: return logical ? std::optional(min(x[0], x[1])) : std::nullopt;
    case Fn::Or: return logical ? std::optional(max(x[0], x[1])) : std::nullopt;
    case Fn::Xor: return logical ? std::optional(1 - equal(x[0], x[1])) : std::nullopt;
    default: return {};
  }
}

/// Whether the expression never wraps in `dtype`. Unbounded sizes are taken to fit 32 bits: only bounded ones compile.
bool fits(const Expr& value, DType dtype) {
  if (dtype == DType::I64 || dtype == DType::Bool) return true;
  if (dtype == DType::I32 && value.magnitude() == Range::kUnbounded && !value.is_constant()) return true;
  const Range range = value.range();
  const auto kept = [&](int64_t v) { return convert(v, DType::I64, dtype) == Scalar(v); };
  return kept(range.lo) && kept(range.hi) && (range.lo >= 0 || is_signed_integer(dtype));
}

std::optional<Extents> fold_extents(const Graph& graph, const Op& op, std::span<const ValueId> inputs, int64_t count) {
  std::vector<Extents> operands;
  Extents all, out;
  for (ValueId v : inputs) {
    const auto extents = known_extents(graph, v);
    if (!extents) return {};
    operands.push_back(*extents);
    all.insert(all.end(), extents->begin(), extents->end());
  }
  if (const auto positions = moved_positions(graph, op, inputs)) {
    for (int64_t position : *positions) out.push_back(all[position]);
    return out;
  }
  if (const auto* cast = std::get_if<op::Cast>(&op)) {
    for (const Expr& x : all) out.push_back(cast->to == DType::Bool ? 1 - equal(x, 0) : x);
    return out;
  }
  // Numbers such as a slice's "to the end" would overflow.
  const auto is_huge = [](const Expr& x) { return x.is_constant() && x.magnitude() > (int64_t{1} << 40); };
  if (std::ranges::any_of(all, is_huge)) return {};
  if (const auto* map = std::get_if<op::Map>(&op)) {
    for (int64_t i = 0; i < count; ++i) {
      Extents x;
      for (const Extents& operand : operands) x.push_back(operand[i]);
      const auto y = apply(map->fn, graph.type(inputs.back()).dtype, x);
      if (!y) return {};
      out.push_back(*y);
    }
    return out;
  }
  if (const auto* reduce = std::get_if<op::Reduce>(&op); reduce && count == 1 && !all.empty()) {
    out = {all[0]};
    for (const Expr& x : std::span(all).subspan(1))
      out[0] = apply(reduce->combine, DType::I64, {out[0], x}).value_or(0);
    return out;
  }
  return {};
}

/// The plainest form: a Constant if no size is left.
Op settled(op::Extents extents) {
  if (constant_dims(extents.elements)) return op::Constant{evaluate(extents, {}, {})};
  return extents;
}

}  // namespace

const LazyTensor* stored_constant(const Graph& graph, ValueId value) {
  if (graph.made_by<op::Broadcast>(value)) value = graph.producer(value).inputs[0];
  const auto* constant = graph.made_by<op::Constant>(value);
  return constant ? &constant->value : nullptr;
}

std::optional<Tensor> known_tensor(const Graph& graph, ValueId value) {
  const LazyTensor* stored = stored_constant(graph, value);
  if (!stored || !constant_dims(graph.type(value).shape)) return {};
  const Tensor elements = stored->get();
  return graph.made_by<op::Constant>(value) ? elements : evaluate(graph.producer(value).op, {&elements, 1}, {});
}

std::optional<Extents> known_extents(const Graph& graph, ValueId value) {
  if (const auto* extents = graph.made_by<op::Extents>(value)) return extents->elements;
  const Type& type = graph.type(value);
  const auto tensor = !is_float(type.dtype) && is_small(type) ? known_tensor(graph, value) : std::nullopt;
  if (!tensor) return {};
  const Tensor wide = converted(*tensor, DType::I64);
  return Extents(wide.data<int64_t>(), wide.data<int64_t>() + wide.count());
}

std::optional<Dims> moved_positions(const Graph& graph, const Op& op, std::span<const ValueId> inputs) {
  if (!is<op::Reshape, op::Transpose, op::Broadcast, op::Slice, op::Pad, op::Concat, op::Gather>(op)) return {};
  std::vector<Type> types;
  std::vector<Tensor> operands;
  int64_t next = 0;
  for (ValueId v : inputs) {
    const auto dims = constant_dims(types.emplace_back(graph.type(v)).shape);
    if (!dims) return {};
    if (is<op::Gather>(op) && !operands.empty()) {
      const auto indices = known_tensor(graph, v);
      if (!indices) return {};
      operands.push_back(*indices);
    } else {
      const Tensor& numbers = operands.emplace_back(DType::I64, *dims);
      std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + numbers.count(), next);
      next += numbers.count();
    }
  }
  if (!has_constant_offsets(op) || !constant_dims(infer(op, types).shape)) return {};
  const Tensor moved = evaluate(op, operands, {});
  return Dims(moved.data<int64_t>(), moved.data<int64_t>() + moved.count());
}

std::optional<Op> fold(const Graph& graph, const Op& op, std::span<const ValueId> inputs, const Type& result) {
  const auto dims = constant_dims(result.shape);
  if (!dims || is<op::Constant, op::Measure, op::Choose, op::Loop, op::Carry, op::Repeat, op::Last, op::Stack, op::Draw,
                  op::Custom>(op))
    return {};
  const int64_t count = element_count(*dims);
  if (count == 0) return op::Constant{Tensor(result.dtype, *dims)};
  if (const auto* extents = std::get_if<op::Extents>(&op)) return settled(*extents);
  if (auto recipe = fold_lazily(graph, op, inputs, *dims)) return op::Constant{std::move(*recipe)};
  if (const auto tensor = fold_constants(graph, op, inputs, *dims, result.dtype)) return op::Constant{*tensor};
  if (is_float(result.dtype) || count > kMaxExtents) return {};
  auto extents = fold_extents(graph, op, inputs, count);
  if (!extents || !std::ranges::all_of(*extents, [&](const Expr& x) { return fits(x, result.dtype); })) return {};
  return settled({result.dtype, *dims, std::move(*extents)});
}

}  // namespace ingot
