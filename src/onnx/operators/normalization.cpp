#include "onnx/operators/normalization.h"

#include "graph/fold.h"
#include "onnx/call.h"

namespace ingot::onnx {
namespace {

Var root(Var x) { return map(Fn::Sqrt, {x}); }
double epsilon(const Call& c) { return c.real("epsilon", double{1e-5F}); }

/// The scale and bias of each channel, which are inputs 1 and 2.
Var affine(const Call& c, Var x) { return x * along(cast(c[1], x.dtype()), 1, x) + along(cast(c[2], x.dtype()), 1, x); }

Vars batch_norm(const Call& c) {
  const Var x = c[0];
  const int channel = x.rank() == 1 ? 0 : 1;
  if (c.flag("training_mode")) {
    std::vector<int> axes = axis_range(2, x.rank());
    axes.push_back(0);
    const Standardized batch = standardize(x, axes, epsilon(c));
    const double momentum = c.real("momentum", 0.9);
    const auto updated = [&](Var old, Var now) {
      return old * momentum + cast(reshape(now, old.shape()), old.dtype()) * (1 - momentum);
    };
    const Var deviation = x - batch.mean;
    return {affine(c, batch.value), updated(c[3], batch.mean), updated(c[4], mean(deviation * deviation, axes))};
  }
  bool constants = true;
  for (size_t k = 1; k <= 4; ++k) constants = constants && stored_constant(c.builder.graph(), c[k].id);
  const auto wide = [&](size_t input) { return cast(c[input], constants ? DType::F64 : x.dtype()); };
  const Var scale = wide(1) / root(wide(4) + epsilon(c)), shift = wide(2) - wide(3) * scale;
  const auto placed = [&](Var v) {
    v = cast(v, x.dtype());
    return c.flag("spatial", true) || v.rank() == 1 ? along(v, channel, x) : v;
  };
  return {x * placed(scale) + placed(shift)};
}

Var instance_norm(const Call& c) { return affine(c, standardize(c[0], axis_range(2, c[0].rank()), epsilon(c)).value); }

Var group_norm(const Call& c) {
  const Var x = c[0];
  const int64_t groups = c.integer("num_groups");
  const Var grouped = regroup(x, 1, 1, {groups, x.extent(1) / groups});
  const Var y = standardize(grouped, axis_range(2, grouped.rank()), epsilon(c)).value;
  // Before opset 21 the scale and bias belong to the groups.
  return c[1].extent(0) == x.extent(1) ? affine(c, reshape(y, x.shape())) : reshape(affine(c, y), x.shape());
}

Vars layer_norm(const Call& c) {
  const Standardized s = standardize(c[0], axis_range(c.axis(-1), c[0].rank()), epsilon(c));
  const DType stash = to_dtype(c.integer("stash_type", 1));
  const Var scaled = s.value * c[1];
  return {c.has(2) ? scaled + c[2] : scaled, cast(s.mean, stash), cast(s.inverse_deviation, stash)};
}

Var rms_norm(const Call& c) {
  const Var x = cast(c[0], compute_type(c[0].dtype()));
  const Var y = standardize_about_zero(x, axis_range(c.axis(-1), x.rank()), epsilon(c)).value;
  return cast(y * cast(c[1], x.dtype()), c[1].dtype());
}

Var mean_variance_norm(const Call& c) {
  std::vector<int> axes = to_axes(c.integers("axes", Dims{0, 2, 3}), c[0].rank());
  if (axes.empty()) axes = row_major(c[0].rank());
  const Var deviation = c[0] - mean(c[0], axes);
  return deviation / (root(mean(deviation * deviation, axes)) + c.real("epsilon", 1e-9));
}

Var lp_norm(const Call& c) {
  const Var x = c[0];
  const int64_t p = c.integer("p", 2);
  if (p != 1 && p != 2) fail("expected 1 or 2 for the attribute 'p', found {}", p);
  const Var sum = reduce(Fn::Add, p == 1 ? map(Fn::Abs, {x}) : x * x, {c.axis(-1)});
  return x / select(equal(sum, 0), 1, p == 1 ? sum : root(sum));
}

Var local_response_norm(const Call& c) {
  const Var x = c[0];
  const int64_t size = c.integer("size");
  if (size < 1) fail("expected a positive size, found {}", size);
  op::Window window{Fn::Add, std::vector<WindowAxis>(x.rank())};
  window.axes[to_axis(1, x.rank())] = {size, 1, 1, (size - 1) / 2, size / 2};
  const Var base = make(window, {x * x}) * (c.real("alpha", 1e-4) / static_cast<double>(size)) + c.real("bias", 1);
  return x * map(Fn::Pow, {base, -c.real("beta", 0.75)});
}

}  // namespace

Standardized standardize(Var x, const std::vector<int>& axes, double epsilon) {
  const Var center = mean(x, axes), deviation = x - center;
  const Var inverse = 1 / root(mean(deviation * deviation, axes) + epsilon);
  return {deviation * inverse, center, inverse};
}

Standardized standardize_about_zero(Var x, const std::vector<int>& axes, double epsilon) {
  const Var inverse = 1 / root(mean(x * x, axes) + epsilon);
  return {x * inverse, broadcast(Operand(0).like(x), inverse.shape()), inverse};
}

Operators normalization_operators() {
  constexpr auto kWide = Operator::kWide;
  return {
      {"BatchNormalization", batch_norm, "epsilon momentum spatial training_mode", kWide},
      {"GroupNormalization", group_norm, "epsilon num_groups stash_type", kWide},
      {"InstanceNormalization", instance_norm, "epsilon", kWide},
      {"LRN", local_response_norm, "alpha beta bias size", kWide},
      {"LayerNormalization", layer_norm, "axis epsilon stash_type", kWide},
      {"LpNormalization", lp_norm, "axis p", kWide},
      {"MeanVarianceNormalization", mean_variance_norm, "axes epsilon", kWide},
      {"RMSNormalization", rms_norm, "axis epsilon stash_type"},
  };
}

}  // namespace ingot::onnx
