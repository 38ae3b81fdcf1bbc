#include "graph/evaluate_standalone.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/tensors.h"

namespace ingot {
namespace {

Scalar combined(Fn fn, DType dtype, Scalar a, Scalar b) {
  const Scalar operands[] = {a, b};
  return apply(fn, dtype, operands);
}

bool sorts_before(DType dtype, Scalar a, Scalar b) {
  if (std::isnan(as_double(b))) return !std::isnan(as_double(a));
  return as_double(combined(Fn::Less, dtype, a, b)) != 0;
}

float overlap(const float* a, const float* b) {
  const float height = std::min(a[2], b[2]) - std::max(a[0], b[0]), width = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (!(height > 0 && width > 0)) return 0;
  const auto area = [](const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  return height * width / (area(a) + area(b) - height * width);
}

struct StandaloneEvaluator {
  std::span<const Tensor> in;
  const Sizes& sizes;

  DType dtype() const { return in[0].dtype(); }
  int64_t rows() const { return in[0].dims()[0]; }
  int64_t length() const { return in[0].dims()[1]; }

  Tensor operator()(const auto&) const { internal_error("the primitive is not standalone"); }
  Tensor operator()(const op::Custom& op) const {
    fail("expected a value that is known before the run, found a result of the plugin in node '{}'", op.call->node);
  }
  Tensor operator()(const op::Measure&) const { return in[0]; }
  Tensor operator()(const op::Last&) const { return in[0]; }
  Tensor operator()(const op::Choose& op) const { return in[op.condition.evaluate(sizes) != 0 ? 0 : 1]; }

  Tensor operator()(const op::Scatter& op) const {
    Tensor out(dtype(), in[0].dims());
    std::copy_n(in[0].data(), in[0].bytes(), out.data());
    for (int64_t i = 0; i < in[2].count(); ++i) {
      const int64_t row = in[1].data<int64_t>()[i / length()];
      if (row < 0 || row >= rows()) continue;
      const int64_t at = row * length() + i % length();
      const Scalar update = element(in[2], i);
      store_scalar(out.data(), dtype(), at,
                   op.combine ? combined(*op.combine, dtype(), element(out, at), update) : update);
    }
    return out;
  }

  Tensor operator()(const op::Scan& op) const {
    Tensor out(dtype(), in[0].dims());
    Scalar total;
    for (int64_t i = 0; i < out.count(); ++i) {
      const Scalar next = element(in[0], i);
      total = i % length() == 0 ? next : combined(op.combine, is_float(dtype()) ? DType::F64 : dtype(), total, next);
      store_scalar(out.data(), dtype(), i, total);
    }
    return out;
  }

  Tensor operator()(const op::Sort& op) const {
    const int64_t count = op.count.evaluate(sizes);
    Tensor out(DType::I64, {rows(), count});
    Dims order(length());
    for (int64_t row = 0; row < rows(); ++row) {
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
        if (op.descending) std::swap(a, b);
        return sorts_before(dtype(), element(in[0], row * length() + a), element(in[0], row * length() + b));
      });
      std::copy_n(order.begin(), count, out.data<int64_t>() + row * count);
    }
    return out;
  }

  Tensor operator()(const op::NonZero&) const {
    Tensor out = filled(DType::I64, in[0].dims(), int64_t{0});
    for (int64_t i = 0, found = 0; i < out.count(); ++i) {
      if (as_double(element(in[0], i)) != 0) out.data<int64_t>()[found++] = i;
    }
    return out;
  }

  Tensor operator()(const op::Nms&) const {
    Tensor out = filled(DType::Bool, in[1].dims(), int64_t{0});
    const auto* boxes = in[0].data<float>();
    for (int64_t row = 0; row < rows(); ++row) {
      Dims kept;
      for (int64_t i = row * length(); i < (row + 1) * length() && std::ssize(kept) < *in[3].data<int64_t>(); ++i) {
        const auto hides = [&](int64_t k) { return overlap(boxes + 4 * k, boxes + 4 * i) > *in[2].data<float>(); };
        if (as_double(element(in[1], i)) == 0 || std::ranges::any_of(kept, hides)) continue;
        kept.push_back(i);
        store_scalar(out.data(), DType::Bool, i, int64_t{1});
      }
    }
    return out;
  }
};

}  // namespace

Tensor evaluate_standalone(const Op& op, std::span<const Tensor> in, const Sizes& sizes) {
  return std::visit(StandaloneEvaluator{in, sizes}, op);
}

}  // namespace ingot
