// Fourier transforms, and the mel scale.
#include "onnx/call.h"
#include "onnx/operators/fft.h"

namespace ingot::onnx {
namespace {

Var dft(const Call& c) {
  const int axis =
      c.has(2) ? to_axis(integers_of(c.scalar(2), "the axis")[0], c[0].rank()) : c.axis(c.opset < 20 ? 1 : -2);
  if (axis == c[0].rank() - 1) fail("expected an axis before the last, which holds the complex parts, found {}", axis);
  const Var x = move_axis(c[0], axis, -2);
  const bool inverse = c.flag("inverse"), halved = c.flag("onesided"), from_half = inverse && halved;
  const Expr given = x.extent(-2);
  const Expr length = c.has(1) ? extents_of(c.scalar(1), "the length")[0] : from_half ? 2 * (given - 1) : given;
  const Expr half = length / 2 + 1;
  const Var used = slice(x, -2, 0, min(given, from_half ? half : length));
  if (!from_half) return move_axis(fourier_transform(used, length, halved ? half : length, inverse), -2, axis);
  // Every bin but the first and the middle one also stands for its conjugate.
  const Var bin = iota(c.builder, used.extent(-2), 1);
  const Var doubled = select((0 < bin) & (bin * 2 < length), used * 2, used);
  return move_axis(slice(fourier_transform(doubled, length, length, true), -1, 0, 1), -2, axis);
}

Var stft(const Call& c) {
  // PyTorch leaves out the last axis of a real signal.
  const Var signal = unsqueeze(c[0], 2, c[0].rank() == 2 ? 1 : 0);
  if (signal.rank() != 3) fail("expected a signal of rank 2 or 3, found {}", to_string(signal.shape()));
  const Expr step = extents_of(c.scalar(1), "the step")[0];
  const Expr length = c.has(3)   ? extents_of(c.scalar(3), "the frame's length")[0]
                      : c.has(2) ? c[2].extent(0)
                                 : signal.extent(1);
  c.builder.require(min(step - 1, signal.extent(1) - length), "expected a positive step and at least one frame");
  const Var starts = iota(c.builder, (signal.extent(1) - length) / step + 1, 1) * step;
  Var frames = take(signal, 1, starts + iota(c.builder, length));
  if (c.has(2)) frames = frames * along(c[2], 2, frames);
  const Var spectrum = fourier_transform(frames, length, c.flag("onesided", true) ? length / 2 + 1 : length, false);
  // Exporters spell a phase as Atan(y / x) and a test of y > 0. Where y is exactly 0, as in a real signal's first bin,
  // that gives -pi or NaN, and the network was trained on pi or 0. So y rises by far less than its rounding error.
  const Var first = slice(slice(spectrum, 2, 0, min(length, 1)), 3, 0, 1);
  return spectrum + map(Fn::Abs, {first}) * (cast(iota(c.builder, 2), spectrum.dtype()) *
                                             (spectrum.dtype() == DType::F64 ? 0x1p-70 : 0x1p-40));
}

/// Triangles between whole bins. The standard's edges stop one step short of the upper frequency.
Var mel_weights(const Call& c) {
  const Expr bands = extents_of(c.scalar(0), "the number of bands")[0],
             length = extents_of(c.scalar(1), "the length")[0];
  const auto real = [&](size_t input) { return cast(c.scalar(input), DType::F64); };
  const Var low = map(Fn::Log1p, {real(3) / 700}), step = (map(Fn::Log1p, {real(4) / 700}) - low) / (bands + 2);
  const Var hertz = (map(Fn::Exp, {cast(iota(c.builder, bands + 2), DType::F64) * step + low}) - 1) * 700;
  const Var edges = map(Fn::Floor, {hertz * (length + 1) / real(2)});
  const Var left = slice(edges, 0, 0, bands), peak = slice(edges, 0, 1, bands), right = slice(edges, 0, 2, bands);
  const Var bin = cast(iota(c.builder, length / 2 + 1, 1), DType::F64);
  const Var flank =
      select(bin < peak, (bin - left) / maximum(peak - left, 1), (right - bin) / maximum(right - peak, 1));
  return cast(select(equal(bin, peak), 1, maximum(flank, 0)), to_dtype(c.integer("output_datatype", 1)));
}

}  // namespace

Operators fourier_operators() {
  return {
      {"DFT", dft, "axis inverse onesided", Operator::kWide},
      {"MelWeightMatrix", mel_weights, "output_datatype"},
      {"STFT", stft, "onesided", Operator::kWide},
  };
}

}  // namespace ingot::onnx
