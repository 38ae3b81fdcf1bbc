// Resize, one axis after another. Coordinates are floats, as in PyTorch and ONNX Runtime, so that ties fall alike.
#include <algorithm>
#include <cmath>

#include "base/tensors.h"
#include "graph/fold.h"
#include "onnx/call.h"
#include "onnx/measured.h"
#include "onnx/operators/interpolation.h"

namespace ingot::onnx {
namespace {

struct Axis {
  int index = 0;
  Expr in, out;
  std::optional<double> scale;              // where it is not simply out / in
  std::optional<std::pair<Var, Var>> crop;  // as shares of the extent
};

struct Method {
  std::string_view mode, coordinates, rounding;
};

/// floor(extent * scale), rounded as a float product is.
Expr scaled_extent(Builder& builder, const Expr& extent, double scale) {
  constexpr int64_t kMaxDenominator = 1024, kMaxChecked = 1 << 20;
  if (!(scale > 0 && scale < 1e9)) fail("expected a positive scale, found {}", scale);
  const auto exact = [&](int64_t n) { return static_cast<int64_t>(static_cast<float>(n) * static_cast<float>(scale)); };
  for (int64_t denominator = 1; denominator <= kMaxDenominator && !extent.is_constant(); ++denominator) {
    const double scaled = scale * static_cast<double>(denominator);
    const int64_t numerator = std::llround(scaled);
    if (scaled == static_cast<double>(numerator)) return extent * numerator / denominator;
    if (std::abs(scaled - static_cast<double>(numerator)) >= 1e-3) continue;
    // A fraction such as 1/3 stands for the scale as far as it gives the same extents, if that is far or all the way.
    const int64_t step = extent.divisor(), first = std::max<int64_t>(extent.range().lo, 0) / step * step;
    int64_t n = first;
    while (n <= extent.range().hi && (n - first) / step < kMaxChecked && exact(n) == n * numerator / denominator)
      n += step;
    if (n <= extent.range().hi && n < kMaxChecked) continue;
    builder.require(n - 1 - extent, fmt::format("expected an extent below {} at a scale of {}", n, scale));
    return extent * numerator / denominator;
  }
  if (is_data_dependent(builder.graph(), extent)) {
    const Var real = cast(extents(builder, {extent}, {}), DType::F32);
    return to_extent(cast(real * scale, DType::I64), "the resized extent");
  }
  return exact(constant_of(extent, "the resized extent"));
}

void apply_sizes(const Call& c, const Shape& sizes, std::vector<Axis>& axes) {
  const std::string_view policy = c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::vector<double> ratios;
  for (size_t k = 0; k < axes.size(); ++k) {
    Axis& axis = axes[k];
    const bool keeps_batch = c.rebatch && c.rebatch->original({axis.in})[0] == sizes[k];
    axis.out = keeps_batch ? axis.in : sizes[k];
    if (policy == "stretch") continue;
    ratios.push_back(static_cast<double>(constant_of(axis.out, "the aspect ratio")) /
                     static_cast<double>(constant_of(axis.in, "the aspect ratio")));
  }
  if (ratios.empty()) return;
  const double scale = policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
  for (Axis& axis : axes) {
    axis.scale = scale;
    axis.out = std::llround(scale * static_cast<double>(constant_of(axis.in, "the aspect ratio")));
  }
}

bool is_known_as(Var x, double number) {
  const auto known = known_tensor(x.builder->graph(), x.id);
  return known && as_double(element(*known, 0)) == number;
}

std::vector<Axis> resized_axes(const Call& c, const Method& method) {
  const Var x = c[0];
  std::vector<Axis> axes;
  for (int a : c.axes(4, x.rank()).value_or(row_major(x.rank()))) axes.push_back({a, x.extent(a)});
  const auto given = [&](size_t input) { return c.has(input) && c[input].shape() != Shape{0}; };
  const auto check_count = [&](size_t found, size_t each, std::string_view what) {
    if (found != each * axes.size()) fail("expected {} {}, found {}", each * axes.size(), what, found);
  };
  if (given(1) && method.coordinates == "tf_crop_and_resize") {
    const Vars region = elements_of(cast(c[1], x.dtype() == DType::F64 ? DType::F64 : DType::F32), "the region");
    check_count(region.size(), 2, "bounds of the region");
    for (size_t k = 0; k < axes.size(); ++k) {
      const Var start = region[k], end = region[k + axes.size()];
      if (!is_known_as(start, 0) || !is_known_as(end, 1)) axes[k].crop = {start, end};
    }
  }
  const size_t scales_input = c.opset < 11 ? 1 : 2;
  const bool has_scales = given(scales_input);
  if (given(3)) {
    const Shape sizes = extents_of(c[3], "the sizes");
    check_count(sizes.size(), 1, "sizes");
    apply_sizes(c, sizes, axes);
    return axes;
  }
  const auto* attribute = c.find<std::vector<double>>("scales");
  if (!attribute && !has_scales) fail("expected scales or sizes, found neither");
  const std::vector<double> scales = attribute ? *attribute : reals_of(c[scales_input], "the scales");
  check_count(scales.size(), 1, "scales");
  for (size_t k = 0; k < axes.size(); ++k) {
    axes[k].out = scaled_extent(c.builder, axes[k].in, scales[k]);
    if (scales[k] != std::floor(scales[k])) axes[k].scale = scales[k];
  }
  return axes;
}

/// `x` times in / out. The division comes last, so that a whole or half result is exact.
Var to_input_scale(Var x, const Axis& axis) {
  if (axis.scale) return x / *axis.scale;
  const Expr times = axis.out / axis.in;
  return times.is_constant() && times * axis.in == axis.out ? x / times : x * axis.in / axis.out;
}

/// The input coordinate of each output position.
Var source_coordinates(const Method& method, const Axis& axis, Var position) {
  const std::string_view mode = method.coordinates;
  const auto if_several = [&](Var x, const Operand& single) {
    return axis.out.range().lo > 1 ? x : select(1 < Operand(axis.out).like(x), x, single);
  };
  if (mode == "asymmetric") return to_input_scale(position, axis);
  if (mode == "align_corners") return position * (axis.in - 1) / max(axis.out - 1, 1);
  if (mode == "tf_crop_and_resize") {
    const Var last = Operand(axis.in - 1).like(position);
    const auto [start, end] = axis.crop.value_or(std::pair(Operand(0).like(last), Operand(1).like(last)));
    const Var x = position * (end - start) * last / max(axis.out - 1, 1) + last * start;
    return if_several(x, last * ((start + end) / 2));
  }
  const Var center = to_input_scale(position + 0.5, axis);
  if (mode == "tf_half_pixel_for_nn") return center;
  if (mode == "pytorch_half_pixel") return if_several(center - 0.5, 0);
  if (mode == "half_pixel") return center - 0.5;
  return center - 0.5 + (axis.in - to_input_scale(Operand(axis.out).like(position), axis)) * 0.5;
}

Var nearest_index(const Method& method, Var at) {
  if (method.rounding == "round_prefer_floor") return map(Fn::Ceil, {at - 0.5});
  if (method.rounding == "round_prefer_ceil") return map(Fn::Floor, {at + 0.5});
  return map(method.rounding == "floor" ? Fn::Floor : Fn::Ceil, {at});
}

/// Whether enlarging by a whole factor just repeats each element.
bool repeats(const Method& method) {
  if (method.mode != "nearest") return false;
  if (method.coordinates == "asymmetric" || method.coordinates == "tf_half_pixel_for_nn") {
    return method.rounding == "floor";
  }
  return method.coordinates.find("half_pixel") != std::string_view::npos && method.rounding.starts_with("round");
}

/// The weight of the element at `position`, which is `distance` widths of the kernel away.
Var tap_weight(const Call& c, const Method& method, const Axis& axis, Var position, Var distance) {
  const Var weight =
      method.mode == "cubic" ? cubic_weight(distance, c.real("cubic_coeff_a", -0.75)) : linear_weight(distance);
  return c.flag("exclude_outside") ? select((0 <= position) & (position < axis.in), weight, 0) : weight;
}

/// Antialiasing widens the kernel by the factor that the axis shrinks by, so the taps get an axis of their own.
Var filter(const Call& c, const Method& method, const Axis& axis, Var x, Var at) {
  const int64_t support = method.mode == "cubic" ? 2 : 1;
  const Expr out = max(axis.out, 1);
  const Expr radius = max(axis.scale ? static_cast<int64_t>(std::ceil(static_cast<double>(support) / *axis.scale))
                                     : (axis.in * support + out - 1) / out,
                          support);
  const Var shrink = minimum(axis.scale ? Operand(*axis.scale).like(at) : Operand(out).like(at) / axis.in, 1);
  const Var below = unsqueeze(map(Fn::Floor, {at}), 1), tap = iota(c.builder, 2 * radius) + (1 - radius);
  const Var position = cast(below, DType::I64) + tap;
  const Var weights =
      tap_weight(c, method, axis, position, (unsqueeze(at, 1) - below - cast(tap, at.dtype())) * shrink);
  const Var shares = unsqueeze(weights / reduce(Fn::Add, weights, {1}), 2, x.rank() - axis.index - 1);
  return squeeze(reduce(Fn::Add, weighted(take(x, axis.index, position), shares), {axis.index + 1}), {axis.index + 1});
}

Var interpolate(const Call& c, const Method& method, const Axis& axis, Var x, Var at) {
  const bool may_shrink = axis.scale ? *axis.scale < 1 : (axis.out - axis.in).range().lo < 0;
  if (c.flag("antialias") && may_shrink) return filter(c, method, axis, x, at);
  const auto lined_up = [&](Var weight) { return unsqueeze(weight, 1, x.rank() - axis.index - 1); };
  const bool cubic = method.mode == "cubic", excludes = c.flag("exclude_outside");
  const Var below = map(Fn::Floor, {at}), fraction = at - below, first = cast(below, DType::I64);
  if (!cubic && !excludes) {
    return weighted(take(x, axis.index, first), lined_up(1 - fraction)) +
           weighted(take(x, axis.index, first + 1), lined_up(fraction));
  }
  const int radius = cubic ? 2 : 1;
  Vars weights;
  std::optional<Var> total, sum;
  for (int tap = 1 - radius; tap <= radius; ++tap) {
    weights.push_back(tap_weight(c, method, axis, first + tap, fraction - tap));
    total = total ? *total + weights.back() : weights.back();
  }
  for (int k = 0; k < weights.size(); ++k) {
    const Var weight = excludes ? weights[k] / *total : weights[k];
    const Var term = weighted(take(x, axis.index, first + (k + 1 - radius)), lined_up(weight));
    sum = sum ? *sum + term : term;
  }
  return *sum;
}

Method method_of(const Call& c) {
  if (c.opset < 11) return {c.choice("mode", {"nearest", "linear", "bilinear"}), "asymmetric", "floor"};
  return {c.choice("mode", {"nearest", "linear", "cubic"}),
          c.choice("coordinate_transformation_mode",
                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                    "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})};
}

Var resize(const Call& c) {
  Method method = method_of(c);
  const DType dtype = c[0].dtype(), real = dtype == DType::F64 ? dtype : DType::F32;
  const bool nearest = method.mode == "nearest";
  Var x = nearest ? c[0] : cast(c[0], real);
  std::optional<Var> inside;
  for (const Axis& axis : resized_axes(c, method)) {
    // Opset 10 rounds up where it shrinks.
    if (c.opset < 11) method.rounding = axis.scale.value_or(1) < 1 ? "ceil" : "floor";
    if (axis.out == axis.in && axis.scale.value_or(1) == 1 && !axis.crop) continue;
    if (axis.out == 0) {
      x = slice(x, axis.index, 0, 0);
      continue;
    }
    c.builder.require(axis.in - 1, fmt::format("expected elements to resize on axis {}, found none", axis.index));
    if (const Expr times = axis.out / axis.in;
        repeats(method) && !axis.scale && times.is_constant() && times * axis.in == axis.out) {
      x = repeat(x, axis.index, times);
      continue;
    }
    const Var at = source_coordinates(method, axis, cast(iota(c.builder, axis.out), real));
    x = nearest ? take(x, axis.index, cast(nearest_index(method, at), DType::I64))
                : interpolate(c, method, axis, x, at);
    if (axis.crop) {
      const Var within = unsqueeze((0 <= at) & (at <= axis.in - 1), 1, x.rank() - axis.index - 1);
      inside = inside ? *inside & within : within;
    }
  }
  if (inside) x = select(*inside, x, c.real("extrapolation_value", 0));
  if (is_float(x.dtype()) && !is_float(dtype)) {
    x = clamp(map(Fn::Round, {x}), as_double(identity(Fn::Max, dtype)),
              dtype == DType::U64 ? 0x1p64 : as_double(identity(Fn::Min, dtype)));
  }
  return cast(x, dtype);
}

}  // namespace

Operators resize_operators() {
  return {
      {"Resize", resize,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
       "keep_aspect_ratio_policy mode nearest_mode",
       Operator::kPlain, "Keeping the aspect ratio takes a plan for each shape"},
      {"Upsample", resize, "mode scales"},
  };
}

}  // namespace ingot::onnx
