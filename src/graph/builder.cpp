#include "graph/builder.h"

#include <algorithm>

#include "base/error.h"
#include "base/tensors.h"
#include "graph/fold.h"

namespace ingot {
namespace {

/// One ONNX node can ask for any number of primitives, as a Split does.
constexpr size_t kMostNodes = 2'000'000;

Shape with_rank(Shape shape, size_t rank) {
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

}  // namespace

bool Builder::TypeLess::operator()(const Type& a, const Type& b) const {
  if (a.dtype != b.dtype) return a.dtype < b.dtype;
  return std::lexicographical_compare_three_way(a.shape.begin(), a.shape.end(), b.shape.begin(), b.shape.end(),
                                                [](const Expr& x, const Expr& y) { return compare(x, y); }) < 0;
}

ValueId Builder::append(Op op, std::vector<ValueId> inputs, const Type& type) {
  if (graph_.nodes.size() >= kMostNodes)
    fail(ErrorKind::Unsupported, "expected a model of at most {} primitive operations, found more", kMostNodes);
  const auto id = static_cast<ValueId>(graph_.values.size());
  const auto [blank, is_new] = blanks_.try_emplace(type);
  if (is_new) blank->second = {type, 0, type.dtype, row_major(type.shape.size())};
  graph_.values.emplace_back(blank->second).producer = static_cast<int>(graph_.nodes.size());
  graph_.nodes.push_back({std::move(op), std::move(inputs), id, origins_});
  return id;
}

/// Does pointwise work on broadcast constants once for each distinct element, and broadcasts the result.
std::optional<ValueId> Builder::hoist_broadcasts(const Op& op, const std::vector<ValueId>& inputs, const Shape& shape) {
  if (!std::holds_alternative<op::Map>(op) && !std::holds_alternative<op::Cast>(op)) return {};
  Shape distinct;
  std::vector<ValueId> operands;
  for (ValueId v : inputs) {
    if (!graph_.made_by<op::Broadcast>(v) || !stored_constant(graph_, v)) return {};
    operands.push_back(graph_.producer(v).inputs[0]);
    distinct = common_shape(distinct, this->shape(operands.back()));
  }
  if (distinct == shape) return {};
  for (ValueId& v : operands) v = add(op::Broadcast{distinct}, {v});
  return add(op::Broadcast{shape}, {add(op, operands)});
}

ValueId Builder::add(Op op, std::vector<ValueId> inputs) {
  std::vector<Type> operands;
  operands.reserve(inputs.size());
  for (ValueId v : inputs) operands.push_back(type(v));
  const Type result = infer(op, operands);
  if (folding_ == Folding::Off) return append(std::move(op), std::move(inputs), result);

  if (auto folded = hoist_broadcasts(op, inputs, result.shape)) return *folded;
  if (const auto* concat = std::get_if<op::Concat>(&op); concat && result.shape[concat->axis] != 0) {
    std::erase_if(inputs, [&](ValueId v) { return graph_.type(v).shape[concat->axis] == 0; });
  }
  if (!inputs.empty() && result == type(inputs[0]) && changes_nothing(op, result.shape)) return inputs[0];
  if (std::holds_alternative<op::Broadcast>(op) && graph_.made_by<op::Broadcast>(inputs[0])) {
    inputs = graph_.producer(inputs[0]).inputs;
  }
  if (auto folded = fold(graph_, op, inputs, result)) return append(std::move(*folded), {}, result);
  return append(std::move(op), std::move(inputs), result);
}

Expr Builder::size(std::string name, Range range, int64_t opt, bool is_open) {
  if (range.lo == range.hi) return range.lo;
  graph_.sizes.push_back({.name = std::move(name), .range = range, .opt = opt, .is_open = is_open});
  return Expr(Symbol{Symbol::Kind::Size, static_cast<int>(graph_.sizes.size()) - 1, range});
}

void Builder::keep_sizes(size_t count) {
  graph_.sizes.resize(count);
  blanks_.clear();  // equal types may now differ in their bounds
}

Expr Builder::measure(ValueId count, const Expr& bound, std::string name) {
  const std::string reason = fmt::format("expected {} to be at most {}", name, bound.str());
  if (const auto known = known_extents(graph_, count)) {
    require((*known)[0], fmt::format("expected {} not to be negative", name));
    require(bound - (*known)[0], reason);
    return (*known)[0];
  }
  Expr result = size(std::move(name), {0, std::max<int64_t>(bound.range().hi, 0)}, std::max<int64_t>(typical(bound), 0),
                     is_open(graph_, bound));
  if (result.is_constant()) return result;
  graph_.sizes.back().is_data_dependent = true;
  if (graph_.sizes.back().is_open) graph_.sizes.back().bound = bound;
  add(op::Measure{static_cast<int>(graph_.sizes.size()) - 1, condition_}, {count});
  require(bound - result, reason);
  return result;
}

Expr Builder::measure(ValueId count, std::string name) {
  constexpr int64_t kUsual = 256;
  Expr result = size(std::move(name), {0, kMostMeasured}, kUsual, true);
  graph_.sizes.back().is_data_dependent = true;
  add(op::Measure{static_cast<int>(graph_.sizes.size()) - 1, condition_}, {count});
  return result;
}

ValueId Builder::input(std::string name, const Type& type) {
  const ValueId value = append(op::Input{}, {}, type);
  graph_.values[value].tensor = name;
  graph_.inputs.push_back({std::move(name), value});
  return value;
}

void Builder::output(std::string name, ValueId value) { graph_.outputs.push_back({std::move(name), value}); }

ValueId Builder::constant(LazyTensor value) { return add(op::Constant{std::move(value)}); }

ValueId Builder::scalar(DType dtype, Scalar value) { return constant(filled(dtype, {}, value)); }

int64_t Builder::typical(const Expr& expr) const {
  return expr.substitute([&](const Symbol& size) { return Expr(graph_.sizes[size.id].opt); }).evaluate({});
}

/// Whether to take `extent` for a 1 that repeats to `other`. A symbolic one is taken for what it typically is.
bool Builder::stretches(const Expr& extent, const Expr& other) const {
  if (extent == 1 || extent == other) return extent == 1;
  if (is_data_dependent(graph_, extent) || typical(extent) != 1) return false;
  if (typical(other) == 1 && !is_data_dependent(graph_, other)) return false;
  // The `opt` of an unbounded size says nothing.
  return extent.range().hi != Range::kUnbounded;
}

/// Whether the data decides `extent`, and the inputs' shapes may make `other` a 1 that repeats to it. Only a guard on
/// `other` alone can lead to the plan for that, since one on both is checked in the middle of a run.
bool Builder::is_late(const Expr& extent, const Expr& other) const {
  const Range range = other.range();
  return range.lo <= 1 && range.lo < range.hi && is_data_dependent(graph_, extent) && !is_data_dependent(graph_, other);
}

Shape Builder::common_shape(Shape a, Shape b) const {
  const size_t rank = std::max(a.size(), b.size());
  Shape result = with_rank(a, rank);
  const Shape other = with_rank(b, rank);
  for (size_t k = 0; k < rank; ++k) {
    if (stretches(other[k], result[k])) continue;
    if (stretches(result[k], other[k])) {
      result[k] = other[k];
    } else if (const Range gap = (result[k] - other[k]).range(); gap.lo > 0 || gap.hi < 0) {
      fail("expected shapes that broadcast together, found {} and {}", to_string(a), to_string(b));
    } else if (is_late(result[k], other[k]) || is_late(other[k], result[k])) {
      if (is_late(other[k], result[k])) result[k] = other[k];
    } else if (other[k].is_constant() || (other[k].symbol() && !result[k].is_constant() && !result[k].symbol())) {
      result[k] = other[k];  // the simpler spelling
    }
  }
  return result;
}

ValueId Builder::map(Fn fn, std::vector<ValueId> operands) {
  Shape common;
  for (ValueId v : operands) common = common_shape(common, shape(v));
  for (ValueId& v : operands) v = broadcast(v, common);
  return add(op::Map{fn}, std::move(operands));
}

ValueId Builder::broadcast(ValueId value, const Shape& shape) {
  const Shape given = this->shape(value);
  if (given == shape) return value;
  const std::string reason = fmt::format("cannot broadcast {} to {}", to_string(given), to_string(shape));
  if (given.size() > shape.size()) fail("{}", reason);
  if (folding_ == Folding::On && graph_.made_by<op::Broadcast>(value) && stored_constant(graph_, value) &&
      given.size() < shape.size()) {
    // Raising the rank beneath the Broadcast keeps the constant in sight.
    const ValueId stored = graph_.producer(value).inputs[0];
    value = broadcast(stored, with_rank(given, shape.size()));
  } else if (given.size() < shape.size()) {
    value = add(op::Reshape{with_rank(given, shape.size())}, {value});
  }
  Shape source = this->shape(value);
  for (size_t k = 0; k < shape.size(); ++k) {
    const bool repeats = stretches(source[k], shape[k]);
    if (!repeats && is_late(shape[k], source[k])) require(max(source[k] - 2, -source[k]), "an extent of 1 broadcasts");
    source[k] = repeats ? 1 : shape[k];
  }
  value = conform(value, source, reason);
  return source == shape ? value : add(op::Broadcast{shape}, {value});
}

ValueId Builder::conform(ValueId value, const Shape& shape, const std::string& reason) {
  const Shape given = this->shape(value);
  if (given == shape) return value;
  if (given.size() != shape.size()) fail("{}", reason);
  for (size_t k = 0; k < shape.size(); ++k) require_equal(given[k], shape[k], reason);
  return add(op::Slice{Shape(shape.size()), Dims(shape.size(), 1), shape}, {value});
}

void Builder::require(const Expr& nonnegative, const std::string& reason) {
  const Range range = nonnegative.range();
  if (range.hi < 0) fail("{}", reason);
  const Expr guard = condition_ != 1 && is_data_dependent(graph_, nonnegative) ? condition_ * nonnegative : nonnegative;
  if (range.lo >= 0 || std::ranges::count(graph_.guards, guard, &ShapeGuard::nonnegative) > 0) return;
  graph_.guards.push_back({guard, origins_.empty() ? reason : fmt::format("node '{}': {}", origins_.front(), reason)});
}

void Builder::require_equal(const Expr& a, const Expr& b, const std::string& reason) {
  require(a - b, reason);
  require(b - a, reason);
}

}  // namespace ingot
