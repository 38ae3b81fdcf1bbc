// The shape rules. Where symbolic extents leave a rule undecided it passes: whoever built the node holds the guard.
#include <algorithm>

#include "base/error.h"
#include "graph/graph.h"

namespace ingot {
namespace {

constexpr int64_t kLongestOverhang = 4096;

bool may_equal(const Expr& a, const Expr& b) {
  const Range difference = (a - b).range();
  return difference.lo <= 0 && difference.hi >= 0;
}

void check_window(const WindowAxis& axis) {
  if (axis.size < 1 || axis.stride < 1 || axis.dilation < 1) {
    fail("expected a positive window size, stride and dilation, found {}, {} and {}", axis.size, axis.stride,
         axis.dilation);
  }
  constexpr int64_t kLongest = int64_t{1} << 30;  // so that no product of them overflows
  if (std::max({axis.size, axis.stride, axis.dilation}) > kLongest) {
    fail("expected a window size, stride and dilation of at most 2^30, found {}, {} and {}", axis.size, axis.stride,
         axis.dilation);
  }
}

void check_combine(Fn fn) {
  if (fn != Fn::Add && fn != Fn::Mul && fn != Fn::Min && fn != Fn::Max) {
    fail("expected a reduction by add, mul, min or max, found {}", info(fn).name);
  }
}

struct Rules {
  std::span<const Type> in;

  void arity(size_t count) const {
    if (in.size() != count) fail("expected {} operands, found {}", count, in.size());
  }
  void one_per_axis(size_t count, std::string_view what) const {
    if (count != in[0].shape.size()) {
      fail("expected {} for each axis of {}, found {}", what, to_string(in[0].shape), count);
    }
  }
  void one_dtype(size_t first = 0) const {
    for (const Type& type : in.subspan(first)) {
      if (type.dtype != in[first].dtype) {
        fail("expected operands of one type, found {} and {}", name_of(in[first].dtype), name_of(type.dtype));
      }
    }
  }

  Type operator()(const op::Input&) const { fail("an input's type is declared, not inferred"); }

  Type operator()(const op::Constant& op) const {
    arity(0);
    return {op.value.dtype(), to_shape(op.value.dims())};
  }

  Type operator()(const op::Extents& op) const {
    arity(0);
    if (is_float(op.dtype) || element_count(op.dims) != op.elements.size()) {
      fail("expected {} integer extents, found {} of {}", element_count(op.dims), op.elements.size(),
           name_of(op.dtype));
    }
    return {op.dtype, to_shape(op.dims)};
  }

  Type operator()(const op::Iota& op) const {
    arity(0);
    return {DType::I64, {op.count}};
  }

  Type operator()(const op::Map& op) const {
    const FnInfo& fn = info(op.fn);
    arity(fn.arity);
    const bool selects = op.fn == Fn::Select;
    if (selects && in[0].dtype != DType::Bool) fail("expected a bool condition, found {}", name_of(in[0].dtype));
    one_dtype(selects ? 1 : 0);
    const DType dtype = in.back().dtype;
    if (fn.domain != FnInfo::Domain::Any && is_float(dtype) != (fn.domain == FnInfo::Domain::Float)) {
      fail("expected {} operands for {}, found {}", is_float(dtype) ? "integer" : "floating-point", fn.name,
           name_of(dtype));
    }
    for (const Type& type : in) {
      if (type.shape != in[0].shape) {
        fail("expected operands of one shape, found {} and {}", to_string(in[0].shape), to_string(type.shape));
      }
    }
    return {fn.gives_bool ? DType::Bool : dtype, in[0].shape};
  }

  Type operator()(const op::Cast& op) const {
    arity(1);
    return {op.to, in[0].shape};
  }

  Type operator()(const op::Reshape& op) const {
    arity(1);
    if (!may_equal(product(in[0].shape), product(op.shape))) {
      fail("expected a shape with as many elements as {}, found {}", to_string(in[0].shape), to_string(op.shape));
    }
    return {in[0].dtype, op.shape};
  }

  Type operator()(const op::Transpose& op) const {
    arity(1);
    if (!std::ranges::is_permutation(op.order, row_major(in[0].shape.size()))) {
      fail("expected a permutation of {} axes, found {}", in[0].rank(),
           to_string(Shape(op.order.begin(), op.order.end())));
    }
    Type result{in[0].dtype};
    for (int axis : op.order) result.shape.push_back(in[0].shape[axis]);
    return result;
  }

  Type operator()(const op::Broadcast& op) const {
    arity(1);
    if (!std::ranges::equal(in[0].shape, op.shape, [](const Expr& a, const Expr& b) { return a == 1 || a == b; })) {
      fail("cannot broadcast {} to {}", to_string(in[0].shape), to_string(op.shape));
    }
    return {in[0].dtype, op.shape};
  }

  Type operator()(const op::Slice& op) const {
    arity(1);
    one_per_axis(op.starts.size(), "a start");
    one_per_axis(op.steps.size(), "a step");
    one_per_axis(op.shape.size(), "an extent");
    for (int a = 0; a < in[0].rank(); ++a) {
      if (op.shape[a].range().lo <= 0) continue;
      for (const Expr& end : {op.starts[a], op.starts[a] + (op.shape[a] - 1) * op.steps[a]}) {
        if (end.range().hi < 0 || (end - in[0].shape[a]).range().lo >= 0) {
          fail("expected a slice within axis {} of {}, found position {}", a, to_string(in[0].shape), end.str());
        }
      }
    }
    return {in[0].dtype, op.shape};
  }

  Type operator()(const op::Pad& op) const {
    arity(2);
    one_dtype();
    one_per_axis(op.before.size(), "a pad");
    one_per_axis(op.after.size(), "a pad");
    if (in[1].rank() != 0) fail("expected a scalar to pad with, found {}", to_string(in[1].shape));
    Type result = in[0];
    for (int a = 0; a < result.rank(); ++a) result.shape[a] += op.before[a] + op.after[a];
    return result;
  }

  Type operator()(const op::Concat& op) const {
    if (in.empty()) fail("expected at least one operand to concatenate, found none");
    one_dtype();
    Type result = in[0];
    if (op.axis < 0 || op.axis >= result.rank()) fail("expected an axis below {}, found {}", result.rank(), op.axis);
    for (const Type& part : in.subspan(1)) {
      Shape expected = in[0].shape;
      if (part.rank() == result.rank()) expected[op.axis] = part.shape[op.axis];
      if (part.shape != expected) {
        fail("expected shapes that differ only on axis {}, found {} and {}", op.axis, to_string(in[0].shape),
             to_string(part.shape));
      }
      result.shape[op.axis] += part.shape[op.axis];
    }
    return result;
  }

  Type operator()(const op::Gather& op) const {
    const auto indexed = std::ranges::count(op.follows, op::Gather::kIndexed);
    arity(1 + std::max<size_t>(indexed, 1));
    if (indexed == 0) fail("expected a gather with an indexed axis, found none");
    one_per_axis(op.follows.size(), "an entry");
    const Type expected{DType::I64, in[1].shape};
    for (const Type& index : in.subspan(1)) {
      if (index != expected) fail("expected indices of {}, found {}", to_string(expected), to_string(index));
    }
    const bool has_elements = product(expected.shape).range().lo > 0;
    for (int a = 0; a < in[0].rank(); ++a) {
      const int from = op.follows[a];
      const bool fits = from == op::Gather::kIndexed ? !has_elements || in[0].shape[a] != 0
                                                     : from >= 0 && from < expected.rank() &&
                                                           (in[0].shape[a] - expected.shape[from]).range().hi >= 0;
      if (!fits) fail("indices of {} reach beyond axis {} of {}", to_string(expected.shape), a, to_string(in[0].shape));
    }
    return {in[0].dtype, expected.shape};
  }

  Type operator()(const op::Reduce& op) const {
    arity(1);
    check_combine(op.combine);
    Type result = in[0];
    int previous = -1;
    for (int axis : op.axes) {
      if (axis <= previous || axis >= result.rank()) {
        fail("expected distinct, sorted axes below {}, found {}", result.rank(),
             to_string(Shape(op.axes.begin(), op.axes.end())));
      }
      result.shape[previous = axis] = 1;
    }
    return result;
  }

  Type operator()(const op::Window& op) const {
    arity(1);
    check_combine(op.combine);
    one_per_axis(op.axes.size(), "a window");
    Type result = in[0];
    for (int a = 0; a < result.rank(); ++a) {
      check_window(op.axes[a]);
      // Each tap costs time, even one that meets nothing but padding.
      if (op.axes[a].size - kLongestOverhang > result.shape[a].range().hi) {
        fail("expected a window at most {} longer than axis {} of {}, found one of {}", kLongestOverhang, a,
             to_string(in[0].shape), op.axes[a].size);
      }
      result.shape[a] = op.axes[a].positions(result.shape[a]);
    }
    return result;
  }

  Type operator()(const op::Matmul&) const {
    arity(2);
    one_dtype();
    const Shape &a = in[0].shape, &b = in[1].shape;
    const bool fits = a.size() >= 2 && b.size() >= 2 && a.back() == b[b.size() - 2] &&
                      (b.size() == 2 || std::equal(a.begin(), a.end() - 2, b.begin(), b.end() - 2));
    if (!fits) fail("expected matrices [..., M, K] and [..., K, N], found {} and {}", to_string(a), to_string(b));
    Type result = in[0];
    result.shape.back() = b.back();
    return result;
  }

  Type operator()(const op::Conv& op) const {
    arity(2);
    one_dtype();
    const Shape &x = in[0].shape, &w = in[1].shape;
    const size_t rank = op.axes.size() + 2;
    if (x.size() != rank || w.size() != rank) {
      fail("expected an input and weights of rank {}, found {} and {}", rank, to_string(x), to_string(w));
    }
    if (op.groups < 1 || !may_equal(w[0] % op.groups, 0)) {
      fail("expected a number of groups that divides {}, found {}", w[0].str(), op.groups);
    }
    const Expr channels = op.transposed ? w[0] : w[1] * op.groups;
    if (x[1] != channels) fail("expected an input with {} channels, found {}", channels.str(), to_string(x));
    Type result{in[0].dtype, {x[0], op.transposed ? w[1] * op.groups : w[0]}};
    for (size_t a = 2; a < rank; ++a) {
      const WindowAxis& axis = op.axes[a - 2];
      check_window(axis);
      if (w[a] != axis.size) fail("expected weights with {} taps on axis {}, found {}", axis.size, a, to_string(w));
      result.shape.push_back(op.transposed ? axis.spread(x[a]) : axis.positions(x[a]));
    }
    return result;
  }

  void expect(size_t k, const Type& expected) const {
    if (in[k] != expected) fail("expected {} as operand {}, found {}", to_string(expected), k, to_string(in[k]));
  }
  /// The first operand's shape.
  const Shape& wide_rows(int rank) const {
    if (in[0].rank() != rank || is_narrow_float(in[0].dtype)) {
      fail("expected an operand of rank {} that holds no 16-bit floats, found {}", rank, to_string(in[0]));
    }
    return in[0].shape;
  }

  Type operator()(const op::Scatter& op) const {
    arity(3);
    if (op.combine) check_combine(*op.combine);
    const Expr updates = product(in[1].shape);
    expect(1, {DType::I64, {updates}});
    expect(2, {in[0].dtype, {updates, wide_rows(2)[1]}});
    return in[0];
  }

  Type operator()(const op::Scan& op) const {
    arity(1);
    if (op.combine != Fn::Add && op.combine != Fn::Mul)
      fail("expected a scan by add or mul, found {}", info(op.combine).name);
    return {in[0].dtype, wide_rows(2)};
  }

  Type operator()(const op::Sort& op) const {
    arity(1);
    const Shape& shape = wide_rows(2);
    if ((shape[1] - op.count).range().hi < 0) {
      fail("expected to pick at most {} elements, found {}", shape[1].str(), op.count.str());
    }
    return {DType::I64, {shape[0], op.count}};
  }

  Type operator()(const op::NonZero&) const {
    arity(1);
    expect(0, {DType::Bool, wide_rows(1)});
    return {DType::I64, in[0].shape};
  }

  Type operator()(const op::Nms&) const {
    arity(4);
    const Shape& boxes = wide_rows(3);
    expect(0, {DType::F32, {boxes[0], boxes[1], 4}});
    expect(1, {DType::Bool, {boxes[0], boxes[1]}});
    expect(2, {DType::F32, {}});
    expect(3, {DType::I64, {}});
    return in[1];
  }

  Type operator()(const op::Measure&) const {
    arity(1);
    expect(0, {DType::I64, {}});
    return in[0];
  }

  Type operator()(const op::Loop&) const {
    arity(0);
    return {DType::Bool, {}};
  }

  Type carried(const Shape& shape) const {
    arity(2);
    one_per_axis(shape.size(), "an extent");
    return {in[0].dtype, shape};
  }
  Type operator()(const op::Carry& op) const { return carried(op.shape); }
  Type operator()(const op::Last& op) const { return carried(op.shape); }

  Type operator()(const op::Repeat& op) const {
    const size_t pairs = (in.size() - op.totals.size()) / 2;
    arity(1 + 2 * pairs + op.totals.size());
    for (size_t k = 1; k < 2 * pairs; k += 2) {
      if (in[k].dtype != in[k + 1].dtype || in[k].rank() != in[k + 1].rank()) {
        fail("expected a next value like {}, found {}", to_string(in[k]), to_string(in[k + 1]));
      }
    }
    return in[0];
  }

  Type operator()(const op::Stack& op) const {
    arity(1);
    return {op.dtype, op.shape};
  }

  Type operator()(const op::Custom&) const { return {DType::I64, {}}; }

  Type operator()(const op::Result& op) const {
    arity(1);
    expect(0, {DType::I64, {}});
    return {op.dtype, op.shape};
  }

  Type operator()(const op::Choose& op) const {
    arity(2);
    one_dtype();
    if (in[0].rank() != in[1].rank()) {
      fail("expected alternatives of one rank, found {} and {}", to_string(in[0].shape), to_string(in[1].shape));
    }
    Type result = in[0];
    for (int a = 0; a < result.rank(); ++a) {
      const Expr &yes = in[0].shape[a], &no = in[1].shape[a];
      if (yes == no) continue;
      // The maximum has tight bounds. The sum names a common part once, so a chain of choices does not double it.
      const Expr either = max(op.condition * yes, (1 - op.condition) * no), gain = yes - no;
      const Expr sum = gain.range().lo >= 0 ? no + op.condition * gain : yes - (1 - op.condition) * gain;
      result.shape[a] = sum.range().lo >= 0 && sum.range().hi <= either.range().hi ? sum : either;
    }
    return result;
  }
};

}  // namespace

Type infer(const Op& op, std::span<const Type> operands) {
  Type result = std::visit(Rules{operands}, op);
  if (std::ranges::any_of(result.shape, [](const Expr& extent) { return extent.range().hi < 0; })) {
    fail("expected a result without negative extents, found {}", to_string(result.shape));
  }
  return result;
}

}  // namespace ingot
