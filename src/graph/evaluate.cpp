#include "graph/evaluate.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/tensors.h"
#include "graph/evaluate_standalone.h"

namespace ingot {
namespace {

/// Calls `visit(position, flat_index)` in row-major order.
template <class Visit>
void for_each_position(const Dims& dims, Visit visit) {
  Dims position(dims.size());
  for (int64_t i = 0, count = element_count(dims); i < count; ++i) {
    visit(std::as_const(position), i);
    for (size_t a = dims.size(); a-- > 0 && ++position[a] == dims[a];) position[a] = 0;
  }
}

int64_t dot(const Dims& a, const Dims& b) { return std::inner_product(a.begin(), a.end(), b.begin(), int64_t{0}); }

Dims strides_of(const Dims& dims) {
  Dims strides(dims.size());
  std::exclusive_scan(dims.rbegin(), dims.rend(), strides.rbegin(), int64_t{1}, std::multiplies{});
  return strides;
}

/// The strides that repeat each axis of extent 1.
Dims repeating_strides(const Dims& dims) {
  Dims strides = strides_of(dims);
  for (size_t a = 0; a < dims.size(); ++a) strides[a] *= dims[a] != 1;
  return strides;
}

struct Strided {
  const Tensor& tensor;
  Dims strides = strides_of(tensor.dims());
  int64_t offset = 0;
};

template <size_t kBytes>
void copy_row(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step, int64_t count) {
  constexpr int64_t kSize = kBytes;
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step * kSize, from + i * from_step * kSize, kBytes);
}

/// Whole weights pass through here, so it works by rows, and joins the axes that make one row.
void copy_box(const Strided& to, const Strided& from, Dims box) {
  if (element_count(box) == 0) return;
  int64_t length = 1, to_step = 1, from_step = 1;
  for (; !box.empty(); box.pop_back()) {
    const size_t a = box.size() - 1;
    if (length == 1) to_step = to.strides[a], from_step = from.strides[a];
    if (box[a] != 1 && (to.strides[a] != to_step * length || from.strides[a] != from_step * length)) break;
    length *= box[a];
  }
  const auto size = static_cast<int64_t>(size_of(to.tensor.dtype()));
  const auto copy = size == 1 ? copy_row<1> : size == 2 ? copy_row<2> : size == 4 ? copy_row<4> : copy_row<8>;
  for_each_position(box, [&](const Dims& at, int64_t) {
    copy(to.tensor.data() + (to.offset + dot(at, to.strides)) * size, to_step,
         from.tensor.data() + (from.offset + dot(at, from.strides)) * size, from_step, length);
  });
}

template <class T>
std::span<T> elements(const Tensor& tensor) {
  return {tensor.data<T>(), static_cast<size_t>(tensor.count())};
}

/// The arithmetic that folding does on whole weights. Gives false for any other.
template <class T>
bool map_quickly(Fn fn, std::span<const Tensor> in, const Tensor& out) {
  const auto run = [&](auto f) {
    std::ranges::transform(elements<T>(in[0]), elements<T>(in[1]), out.data<T>(), f);
    return true;
  };
  switch (fn) {
    case Fn::Add: return run(std::plus{});
    case Fn::Sub: return run(std::minus{});
    case Fn::Mul: return run(std::multiplies{});
    case Fn::Div: return run(std::divides{});
    default: return false;
  }
}

/// Running reductions, in double for floats.
class Totals {
 public:
  Totals(Fn combine, DType dtype, const Dims& dims)
      : combine_(combine), wide_(filled(is_float(dtype) ? DType::F64 : dtype, dims, identity(combine, dtype))) {}

  void add(int64_t index, Scalar value) {
    const Scalar operands[] = {element(wide_, index), value};
    store_scalar(wide_.data(), wide_.dtype(), index, apply(combine_, wide_.dtype(), operands));
  }
  Tensor as(DType dtype) const { return converted(wide_, dtype); }

 private:
  Fn combine_;
  Tensor wide_;
};

struct Evaluator {
  std::span<const Tensor> in;
  const Sizes& sizes;

  DType dtype() const { return in[0].dtype(); }

  Tensor operator()(const auto& op) const { return evaluate_standalone(op, in, sizes); }
  Tensor operator()(const op::Input&) const { internal_error("an input has no value of its own"); }
  Tensor operator()(const op::Constant& op) const { return op.value; }
  Tensor operator()(const op::Cast& op) const { return converted(in[0], op.to); }
  Tensor operator()(const op::Transpose& op) const { return transposed(in[0], op.order); }
  Tensor operator()(const op::Reshape& op) const { return reshaped(in[0], evaluate(op.shape, sizes)); }

  Tensor operator()(const op::Extents& op) const {
    Tensor out(op.dtype, op.dims);
    for (int i = 0; i < op.elements.size(); ++i) store_scalar(out.data(), op.dtype, i, op.elements[i].evaluate(sizes));
    return out;
  }

  Tensor operator()(const op::Iota& op) const {
    Tensor out(DType::I64, {op.count.evaluate(sizes)});
    std::iota(out.data<int64_t>(), out.data<int64_t>() + out.count(), int64_t{0});
    return out;
  }

  Tensor operator()(const op::Map& op) const {
    const DType type = in.back().dtype();
    Tensor out(info(op.fn).gives_bool ? DType::Bool : type, in[0].dims());
    if (type == DType::F32 && map_quickly<float>(op.fn, in, out)) return out;
    if (type == DType::F64 && map_quickly<double>(op.fn, in, out)) return out;
    std::vector<Scalar> operands(in.size());
    for (int64_t i = 0, count = out.count(); i < count; ++i) {
      for (size_t k = 0; k < in.size(); ++k) operands[k] = element(in[k], i);
      store_scalar(out.data(), out.dtype(), i, apply(op.fn, type, operands));
    }
    return out;
  }

  Tensor operator()(const op::Broadcast& op) const {
    Tensor out(dtype(), evaluate(op.shape, sizes));
    copy_box({out}, {in[0], repeating_strides(in[0].dims())}, out.dims());
    return out;
  }

  Tensor operator()(const op::Slice& op) const {
    Tensor out(dtype(), evaluate(op.shape, sizes));
    Strided from{in[0]};
    from.offset = dot(evaluate(op.starts, sizes), from.strides);
    std::ranges::transform(from.strides, op.steps, from.strides.begin(), std::multiplies{});
    copy_box({out}, from, out.dims());
    return out;
  }

  Tensor operator()(const op::Pad& op) const {
    const Dims before = evaluate(op.before, sizes), after = evaluate(op.after, sizes);
    Dims dims = in[0].dims(), kept = dims;
    for (size_t a = 0; a < dims.size(); ++a) {
      dims[a] += before[a] + after[a];
      kept[a] = std::max<int64_t>(0, kept[a] + std::min<int64_t>(before[a], 0) + std::min<int64_t>(after[a], 0));
    }
    Tensor out = filled(dtype(), dims, element(in[1], 0));
    Strided to{out}, from{in[0]};
    for (size_t a = 0; a < dims.size(); ++a) {
      to.offset += std::max<int64_t>(before[a], 0) * to.strides[a];
      from.offset += std::max<int64_t>(-before[a], 0) * from.strides[a];
    }
    copy_box(to, from, kept);
    return out;
  }

  Tensor operator()(const op::Concat& op) const {
    Dims dims = in[0].dims();
    for (const Tensor& part : in.subspan(1)) dims[op.axis] += part.dims()[op.axis];
    Tensor out(dtype(), dims);
    Strided to{out};
    for (const Tensor& part : in) {
      copy_box(to, {part}, part.dims());
      to.offset += part.dims()[op.axis] * to.strides[op.axis];
    }
    return out;
  }

  Tensor operator()(const op::Gather& op) const {
    Tensor out(dtype(), in[1].dims());
    const Dims& dims = in[0].dims();
    if (in[0].count() == 0 && out.count() != 0) fail("cannot gather from the empty shape {}", to_string(dims));
    const size_t size = size_of(dtype());
    for_each_position(out.dims(), [&](const Dims& at, int64_t i) {
      int64_t from = 0;
      for (size_t a = 0, next = 1; a < dims.size(); ++a) {
        const int64_t p = op.follows[a] == op::Gather::kIndexed ? in[next++].data<int64_t>()[i] : at[op.follows[a]];
        from = from * dims[a] + std::clamp<int64_t>(p, 0, dims[a] - 1);
      }
      std::memcpy(out.data() + i * size, in[0].data() + from * size, size);
    });
    return out;
  }

  Tensor operator()(const op::Reduce& op) const {
    Dims dims = in[0].dims();
    for (int axis : op.axes) dims[axis] = 1;
    const Dims strides = repeating_strides(dims);
    Totals totals(op.combine, dtype(), dims);
    for_each_position(in[0].dims(),
                      [&](const Dims& at, int64_t i) { totals.add(dot(at, strides), element(in[0], i)); });
    return totals.as(dtype());
  }

  /// Calls `visit(position, tap, source)`, all as flat indices, wherever a window's tap lands inside `source`.
  template <class Visit>
  void slide(const std::vector<WindowAxis>& axes, const Dims& positions, const Dims& source, Visit visit) const {
    Dims taps, before;
    for (const WindowAxis& axis : axes) {
      taps.push_back(axis.size);
      before.push_back(axis.before.evaluate(sizes));
    }
    for_each_position(taps, [&](const Dims& tap, int64_t t) {
      for_each_position(positions, [&](const Dims& position, int64_t p) {
        int64_t s = 0;
        for (size_t a = 0; a < axes.size(); ++a) {
          const int64_t at = position[a] * axes[a].stride + tap[a] * axes[a].dilation - before[a];
          if (at < 0 || at >= source[a]) return;
          s = s * source[a] + at;
        }
        visit(p, t, s);
      });
    });
  }

  Tensor operator()(const op::Window& op) const {
    Dims dims = in[0].dims();
    for (size_t a = 0; a < dims.size(); ++a) dims[a] = op.axes[a].positions(dims[a]).evaluate(sizes);
    Totals totals(op.combine, dtype(), dims);
    slide(op.axes, dims, in[0].dims(), [&](int64_t p, int64_t, int64_t s) { totals.add(p, element(in[0], s)); });
    return totals.as(dtype());
  }

  /// Runs `sum(a, b, zeroed_result)` on doubles or, so that integers wrap, on unsigned 64-bit integers.
  template <class Sum>
  Tensor sum_of_products(const Dims& dims, Sum sum) const {
    const DType wide = is_float(dtype()) ? DType::F64 : DType::U64;
    const Tensor a = converted(in[0], wide), b = converted(in[1], wide), out = filled(wide, dims, int64_t{0});
    if (wide == DType::F64) {
      sum(a.data<double>(), b.data<double>(), out.data<double>());
    } else {
      sum(a.data<uint64_t>(), b.data<uint64_t>(), out.data<uint64_t>());
    }
    return converted(out, dtype());
  }

  Tensor operator()(const op::Matmul&) const {
    Dims dims = in[0].dims();
    const int64_t depth = dims.back(), height = dims[dims.size() - 2], width = dims.back() = in[1].dims().back();
    const int64_t rows = element_count({dims.begin(), dims.end() - 1});
    const int64_t batch_stride = in[1].dims().size() == 2 ? 0 : depth * width;
    return sum_of_products(dims, [&](const auto* a, const auto* b, auto* out) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t k = 0; k < depth; ++k) {
          const auto* b_row = b + row / height * batch_stride + k * width;
          for (int64_t n = 0; n < width; ++n) out[row * width + n] += a[row * depth + k] * b_row[n];
        }
      }
    });
  }

  Tensor operator()(const op::Conv& op) const {
    const Dims &x_dims = in[0].dims(), &w_dims = in[1].dims();
    const int64_t batch = x_dims[0], channels = x_dims[1], filters = op.transposed ? w_dims[1] * op.groups : w_dims[0];
    const Dims x_space(x_dims.begin() + 2, x_dims.end());
    Dims y_space, dims{batch, filters};
    for (size_t a = 0; a < x_space.size(); ++a) {
      const WindowAxis& axis = op.axes[a];
      y_space.push_back((op.transposed ? axis.spread(x_space[a]) : axis.positions(x_space[a])).evaluate(sizes));
      dims.push_back(y_space.back());
    }
    const int64_t x_area = element_count(x_space), y_area = element_count(y_space), taps = strides_of(w_dims)[1];
    const int64_t group_in = channels / op.groups, group_out = filters / op.groups;
    return sum_of_products(dims, [&](const auto* x, const auto* w, auto* y) {
      const auto meet = [&](int64_t y_at, int64_t tap, int64_t x_at) {
        for (int64_t n = 0; n < batch; ++n) {
          for (int64_t o = 0; o < filters; ++o) {
            for (int64_t i = 0, c = o / group_out * group_in; i < group_in; ++i, ++c) {
              const int64_t filter = op.transposed ? c * group_out + o % group_out : o * group_in + i;
              y[(n * filters + o) * y_area + y_at] += x[(n * channels + c) * x_area + x_at] * w[filter * taps + tap];
            }
          }
        }
      };
      if (op.transposed) {
        slide(op.axes, x_space, y_space, [&](int64_t p, int64_t t, int64_t s) { meet(s, t, p); });
      } else {
        slide(op.axes, y_space, x_space, meet);
      }
    });
  }
};

}  // namespace

Tensor evaluate(const Op& op, std::span<const Tensor> operands, const Sizes& sizes) {
  return std::visit(Evaluator{operands, sizes}, op);
}

}  // namespace ingot
