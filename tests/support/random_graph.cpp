#include "support/random_graph.h"

#include <algorithm>
#include <array>
#include <random>

#include "support/data.h"
#include "support/network.h"

namespace ingot::testing {
namespace {

constexpr int64_t kMaxElements = 3000;

/// Each layer takes a float32 value and gives another, or the same one if it does not apply.
class Generator {
 public:
  Generator(Graph& graph, uint64_t seed) : net_(graph, seed), random_(seed) {}

  void run(int steps) {
    values_.push_back(first_input());
    for (int step = 0; step < steps; ++step) {
      const ValueId x = one_in(4) ? pick(values_) : values_.back();
      net_.set_origin("layer" + std::to_string(step));
      const ValueId y = (this->*pick(kLayers))(x);
      if (y != x && product(net_.shape(y)).range().hi <= kMaxElements) values_.push_back(y);
    }
    net_.output("last", values_.back());
    for (int64_t k = between(0, 2); k > 0; --k) net_.output("other" + std::to_string(k), pick(values_));
  }

 private:
  int64_t between(int64_t lo, int64_t hi) { return lo + static_cast<int64_t>(random_() % (hi - lo + 1)); }
  bool one_in(int n) { return between(1, n) == 1; }
  template <class List>
  typename List::value_type pick(const List& list) {
    return list[between(0, std::ssize(list) - 1)];
  }
  int rank(ValueId x) const { return net_.type(x).rank(); }
  int any_axis(ValueId x) { return static_cast<int>(between(0, rank(x) - 1)); }
  ValueId integer(int64_t value) { return net_.scalar(DType::I64, value); }

  ValueId first_input() {
    Shape shape(between(2, 5));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t largest = shape.size() > 4 ? between(1, 4) : pick(std::array{1, 2, 3, 4, 5, 6, 7});
      shape[axis] = axis == 1 && one_in(3) ? 8 : largest;
      if (axis == 1 || !one_in(3)) continue;
      const int64_t smallest = one_in(4) ? 0 : between(1, largest);
      shape[axis] = net_.size("size" + std::to_string(axis), {smallest, largest + 1}, largest);
    }
    if (one_in(40)) shape[0] = 0;
    return net_.floats("x", shape);
  }

  /// A new input that broadcasts to `shape`.
  ValueId side_input(DType dtype, Shape shape) {
    for (Expr& extent : shape) {
      if (one_in(3) || !(extent.is_constant() || extent.symbol())) extent = 1;
    }
    return net_.input("side" + std::to_string(net_.graph().inputs.size()), {dtype, shape});
  }

  /// Builder::map would take a size that is typically 1 for a broadcast one, and add a guard.
  ValueId combine(Fn fn, std::vector<ValueId> operands, const Shape& shape) {
    for (ValueId& v : operands) v = net_.add(op::Broadcast{shape}, {v});
    return net_.add(op::Map{fn}, operands);
  }

  /// Another value that broadcasts to the shape of `x`.
  ValueId partner(ValueId x) {
    std::vector<ValueId> alike = values_;
    const Shape shape = net_.shape(x);
    std::erase_if(alike, [&](ValueId v) {
      return !std::ranges::equal(net_.shape(v), shape, [](const Expr& a, const Expr& b) { return a == 1 || a == b; });
    });
    if (!alike.empty() && !one_in(3)) return pick(alike);
    return one_in(2) ? net_.channels(x, any_axis(x)) : side_input(DType::F32, shape);
  }

  ValueId unary(ValueId x) {
    if (one_in(3)) return net_.relu(x);
    if (one_in(4)) return net_.map(Fn::Mul, {x, net_.map(Fn::Sigmoid, {x})});
    if (one_in(6)) return net_.map(Fn::Exp, {net_.map(Fn::Neg, {net_.map(Fn::Abs, {x})})});
    return net_.map(pick(std::array{Fn::Neg, Fn::Abs, Fn::Tanh, Fn::Erf, Fn::Sin}), {x});
  }

  ValueId binary(ValueId x) {
    return combine(pick(std::array{Fn::Add, Fn::Add, Fn::Sub, Fn::Mul, Fn::Min, Fn::Max}), {x, partner(x)},
                   net_.shape(x));
  }

  // Conditions come from integers, since a comparison of computed floats would magnify their rounding.
  ValueId select(ValueId x) {
    const ValueId flags = side_input(pick(std::array{DType::I32, DType::U8, DType::I64}), net_.shape(x));
    const ValueId test = net_.map(Fn::Less, {flags, net_.scalar(net_.dtype(flags), 2)});
    return combine(Fn::Select, {test, x, partner(x)}, net_.shape(x));
  }

  ValueId coordinates(ValueId x) {
    const int axis = any_axis(x);
    Shape along(rank(x), 1);
    along[axis] = net_.shape(x)[axis];
    const ValueId ramp = net_.add(op::Cast{DType::F32}, {net_.add(op::Iota{along[axis]})});
    return combine(Fn::Add, {x, net_.reshape(net_.map(Fn::Cos, {ramp}), along)}, net_.shape(x));
  }

  ValueId reshape(ValueId x) {
    Shape shape = net_.shape(x);
    const auto at = shape.begin() + any_axis(x);
    if (at + 1 != shape.end() && one_in(2)) {
      *at *= at[1];
      shape.erase(at + 1);
    } else if (at + 1 != shape.end() && one_in(3)) {
      std::swap(at[0], at[1]);
    } else if (shape.size() < 5) {
      const int64_t factor = at->divisor() % 2 == 0 ? 2 : (at->divisor() % 3 == 0 ? 3 : 1);
      *at = *at / factor;
      shape.insert(one_in(2) ? at : at + 1, factor);
    }
    return net_.reshape(x, shape);
  }

  ValueId transpose(ValueId x) {
    std::vector<int> order = row_major(rank(x));
    for (int& axis : order) std::swap(axis, order[any_axis(x)]);
    return net_.transpose(x, order);
  }

  ValueId broadcast(ValueId x) {
    Shape shape = net_.shape(x);
    std::ranges::replace(shape, Expr(1), Expr(between(2, 3)));
    return net_.add(op::Broadcast{shape}, {x});
  }

  ValueId slice(ValueId x) {
    op::Slice slice{Shape(rank(x)), Dims(rank(x), 1), net_.shape(x)};
    const int axis = any_axis(x);
    const int64_t skipped = slice.shape[axis].range().lo > 1 ? between(0, 1) : 0, step = between(1, 2);
    const bool backwards = one_in(3);
    slice.starts[axis] = backwards ? slice.shape[axis] - 1 - skipped : skipped;
    slice.steps[axis] = backwards ? -step : step;
    slice.shape[axis] = (slice.shape[axis] - skipped + step - 1) / step;
    return net_.add(slice, {x});
  }

  ValueId pad(ValueId x) {
    op::Pad pad{Shape(rank(x)), Shape(rank(x))};
    for (const int axis : {any_axis(x), rank(x) - 1}) {
      pad.before[axis] = between(net_.shape(x)[axis].range().lo > 1 ? -1 : 0, 2);
      pad.after[axis] = between(0, 2);
    }
    return net_.add(pad, {x, net_.number(one_in(3) ? 0.5 : 0)});
  }

  ValueId concat(ValueId x) {
    const int axis = any_axis(x);
    std::vector<ValueId> alike = values_, pieces{x};
    std::erase_if(alike, [&](ValueId v) {
      Shape shape = net_.shape(v);
      if (shape.size() == rank(x)) shape[axis] = net_.shape(x)[axis];
      return shape != net_.shape(x);
    });
    for (int64_t k = one_in(8) ? 10 : between(1, 2); k > 0; --k) pieces.push_back(one_in(2) ? pick(alike) : unary(x));
    return net_.add(op::Concat{axis}, pieces);
  }

  ValueId gather(ValueId x) {
    const int axis = any_axis(x);
    const Expr extent = net_.shape(x)[axis];
    if (one_in(2)) return net_.take(x, axis, net_.map(Fn::Div, {net_.add(op::Iota{extent * 2}), integer(2)}));
    if (extent.range().lo == 0) return x;
    if (one_in(4)) return net_.take(x, axis, net_.add(op::Extents{DType::I64, {3}, {extent - 1, 0, extent / 2}}));
    const Dims count{between(1, 5)};
    if (one_in(2)) return net_.take(x, axis, net_.constant(random_tensor(DType::I64, count, random_())));
    return net_.take(x, axis, side_input(DType::I64, to_shape(count)));
  }

  ValueId reduce(ValueId x) {
    std::vector<int> axes{any_axis(x), one_in(2) ? any_axis(x) : rank(x) - 1};
    std::ranges::sort(axes);
    if (axes[0] == axes[1] || one_in(2)) axes.erase(axes.begin());
    const bool filled = std::ranges::all_of(axes, [&](int axis) { return net_.shape(x)[axis].range().lo > 0; });
    switch (between(0, 4)) {
      case 0: return net_.normalize(x, axes, 1);
      case 1: return net_.softmax(x, axes[0]);
      case 2: return net_.add(op::Reduce{Fn::Mul, axes}, {net_.map(Fn::Cos, {x})});
      case 3: return filled ? net_.add(op::Reduce{one_in(2) ? Fn::Min : Fn::Max, axes}, {x}) : x;
      default: return net_.mean(x, axes);
    }
  }

  /// A window with at least one position, each of which meets the input.
  WindowAxis window_over(const Expr& extent) {
    WindowAxis axis{between(1, 3), between(1, 2), one_in(4) ? 2 : 1};
    if (axis.span() > extent.range().lo) axis = {1, axis.stride};
    axis.before = between(0, axis.size - 1);
    axis.after = between(0, axis.size - 1);
    return axis;
  }

  ValueId window(ValueId x) {
    op::Window window{pick(std::array{Fn::Max, Fn::Max, Fn::Min, Fn::Add}), std::vector<WindowAxis>(rank(x))};
    for (const int axis : {any_axis(x), rank(x) - 1}) window.axes[axis] = window_over(net_.shape(x)[axis]);
    const ValueId y = net_.add(window, {x});
    return window.combine == Fn::Add ? net_.map(Fn::Mul, {y, net_.number(0.25)}) : y;
  }

  ValueId matmul(ValueId x) {
    if (rank(x) < 2) return x;
    if (net_.shape(x).back().is_constant() && !one_in(3)) {
      const ValueId y = net_.linear(x, between(1, 9));
      return one_in(3) ? y : net_.bias(y, rank(y) - 1);
    }
    std::vector<int> order = row_major(rank(x));
    std::swap(order[order.size() - 2], order.back());
    const ValueId other = net_.transpose(combine(Fn::Max, {partner(x), partner(x)}, net_.shape(x)), order);
    const auto terms = static_cast<double>(net_.shape(x).back().range().hi + 1);
    return net_.map(Fn::Div, {net_.add(op::Matmul{}, {net_.map(Fn::Tanh, {x}), other}), net_.number(terms)});
  }

  ValueId conv(ValueId x) {
    const Shape shape = net_.shape(x);
    if (shape.size() < 3 || !shape[1].is_constant() || shape[1] == 0) return x;
    const int64_t inputs = shape[1].range().hi;
    op::Conv conv{.groups = one_in(4) ? inputs : (inputs % 2 == 0 && one_in(4) ? 2 : 1), .transposed = one_in(4)};
    for (const Expr& extent : std::span(shape).subspan(2)) {
      WindowAxis& axis = conv.axes.emplace_back(window_over(extent));
      if (conv.transposed) axis.after = between(1 - axis.stride, 0);
      if (extent.range().lo == 0) axis = {};
    }
    const ValueId y = net_.conv(x, conv.groups * (conv.groups > 1 ? between(1, 2) : pick(std::array{1, 3, 8})), conv);
    return one_in(3) ? y : (one_in(2) ? net_.bias(y) : net_.relu(net_.batch_norm(y)));
  }

  using G = Generator;
  static constexpr std::array kLayers{
      &G::unary,     &G::unary,     &G::binary, &G::binary, &G::binary, &G::select,    &G::reshape, &G::reshape,
      &G::transpose, &G::transpose, &G::slice,  &G::pad,    &G::concat, &G::broadcast, &G::gather,  &G::reduce,
      &G::reduce,    &G::window,    &G::matmul, &G::matmul, &G::conv,   &G::conv,      &G::conv,    &G::coordinates};

  Network net_;
  std::mt19937_64 random_;
  std::vector<ValueId> values_;
};

}  // namespace

Graph random_graph(uint64_t seed, int steps) {
  Graph graph;
  Generator(graph, seed).run(steps);
  return graph;
}

}  // namespace ingot::testing
