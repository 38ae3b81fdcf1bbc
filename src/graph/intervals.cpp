#include "graph/intervals.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/tensors.h"

namespace ingot {
namespace {

/// How far the search goes, in nodes, and the largest constant that it reads.
constexpr int kMaxDepth = 96;
constexpr int64_t kMaxRead = 1 << 16;

Interval hull(Interval a, Interval b) { return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)}; }

Interval of_expr(const Expr& expr) {
  const auto end = [](int64_t v) {
    const auto real = static_cast<double>(v);
    return std::abs(real) >= static_cast<double>(Range::kUnbounded) ? real * kInfinity : real;
  };
  return {end(expr.range().lo), end(expr.range().hi)};
}

Interval times(Interval a, Interval b) {
  const auto mul = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [lo, hi] = std::minmax({mul(a.lo, b.lo), mul(a.lo, b.hi), mul(a.hi, b.lo), mul(a.hi, b.hi)});
  return {lo, hi};
}

/// `b` is the last operand.
Interval of_function(Fn fn, DType dtype, Interval a, Interval b) {
  const auto rising = [&](double least = -kInfinity) {
    const auto at = [&](double x) {
      const Scalar operand = std::max(x, least);
      return as_double(apply(fn, DType::F64, {&operand, 1}));
    };
    return Interval{at(a.lo), at(a.hi)};
  };
  const double reach = std::max(-a.lo, a.hi), divisor = std::max(-b.lo, b.hi);
  switch (fn) {
    case Fn::Floor:
    case Fn::Ceil:
    case Fn::Round:
    case Fn::NearestI8:
    case Fn::NearestU8:
    case Fn::NearestE4m3:
    case Fn::Sign:
    case Fn::Exp:
    case Fn::Tanh:
    case Fn::Erf:
    case Fn::Sigmoid: return rising();
    case Fn::Sqrt:
    case Fn::Log: return rising(0);
    case Fn::Sin:
    case Fn::Cos: return {-1, 1};
    case Fn::CheckIndex:
    case Fn::CheckAppend:
    case Fn::CheckFit: return a;
    case Fn::Neg: return {-a.hi, -a.lo};
    case Fn::Abs: return {0, reach};
    case Fn::Add: return {a.lo + b.lo, a.hi + b.hi};
    case Fn::Sub: return {a.lo - b.hi, a.hi - b.lo};
    case Fn::Mul: return times(a, b);
    case Fn::Div:
      if (!is_float(dtype) && b.lo <= 0) return {-reach, reach};
      return b.lo > 0 || b.hi < 0 ? times(a, {1 / b.hi, 1 / b.lo}) : Interval{};
    case Fn::Rem: return {a.lo < 0 ? -divisor : 0, divisor};
    case Fn::Min: return {std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
    case Fn::Max: return {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
    default: return {};
  }
}

class Search {
 public:
  explicit Search(const Graph& graph) : graph_(graph) {}

  Interval of(ValueId value, int depth) {
    const DType dtype = graph_.type(value).dtype;
    if (dtype == DType::Bool) return {0, 1};
    if (const auto known = known_.find(value); known != known_.end()) return known->second;
    if (depth == kMaxDepth) return {};
    Interval found =
        std::visit(Rules{*this, graph_, graph_.producer(value), dtype, depth + 1}, graph_.producer(value).op);
    if (!(found.lo <= found.hi)) found = {};
    if (!is_float(dtype)) found = {std::floor(found.lo), std::ceil(found.hi)};
    if (dtype == DType::U8 && (found.lo < 0 || found.hi > UINT8_MAX)) found = {0, UINT8_MAX};
    if (dtype == DType::I8 && (found.lo < INT8_MIN || found.hi > INT8_MAX)) found = {INT8_MIN, INT8_MAX};
    return known_[value] = found;
  }

 private:
  struct Rules {
    Search& search;
    const Graph& graph;
    const Node& node;
    DType dtype;
    int depth;

    Interval operand(size_t k) const { return search.of(node.inputs[k], depth); }
    const Shape& shape() const { return graph.type(node.inputs[0]).shape; }
    Interval below(const Expr& count) const { return {0, std::max(of_expr(count).hi - 1, 0.0)}; }
    Interval combined(Fn fn, const Expr& count) const {
      if (fn == Fn::Mul) return {};
      return fn == Fn::Add ? times(operand(0), {0, of_expr(count).hi}) : operand(0);
    }

    Interval one_of(std::span<const ValueId> values) const {
      if (values.empty()) return {};
      Interval all = search.of(values[0], depth);
      for (const ValueId v : values.subspan(1)) all = hull(all, search.of(v, depth));
      return all;
    }

    Interval operator()(const auto&) const { return one_of(movement_sources(node)); }
    Interval operator()(const op::Cast&) const { return operand(0); }
    Interval operator()(const op::Choose&) const { return one_of(node.inputs); }

    Interval operator()(const op::Constant& op) const {
      if (op.value.count() > kMaxRead) return {};
      Interval all = op.value.count() == 0 ? Interval{0, 0} : Interval{kInfinity, -kInfinity};
      for (int64_t i = 0; i < op.value.count(); ++i) {
        const double value = as_double(element(op.value, i));
        all = hull(all, {value, value});
      }
      return all;
    }

    Interval operator()(const op::Extents& op) const {
      Interval all{kInfinity, -kInfinity};
      for (const Expr& expr : op.elements) all = hull(all, of_expr(expr));
      return all;
    }

    Interval operator()(const op::Map& op) const {
      if (op.fn == Fn::Select) return hull(operand(1), operand(2));
      return of_function(op.fn, dtype, operand(0), operand(node.inputs.size() - 1));
    }

    Interval operator()(const op::Reduce& op) const {
      Expr count = 1;
      for (const int axis : op.axes) count *= shape()[axis];
      return combined(op.combine, count);
    }

    Interval operator()(const op::Window& op) const {
      Expr count = 1;
      for (const WindowAxis& axis : op.axes) count *= axis.size;
      return op.combine == Fn::Add || meets_data(op) ? combined(op.combine, count) : Interval{};
    }

    Interval operator()(const op::Scan& op) const { return combined(op.combine, shape()[1]); }
    Interval operator()(const op::Scatter& op) const { return op.combine ? Interval{} : hull(operand(0), operand(2)); }
    Interval operator()(const op::Iota& op) const { return below(op.count); }
    Interval operator()(const op::Sort&) const { return below(shape()[1]); }
    Interval operator()(const op::NonZero&) const { return below(shape()[0]); }
  };

  const Graph& graph_;
  std::map<ValueId, Interval> known_;
};

}  // namespace

Interval interval_of(const Graph& graph, ValueId value) { return Search(graph).of(value, 0); }

}  // namespace ingot
