// The FFT as a few matrix products with small bases, so that every back end runs it on its fastest kernels and fuses
// the work around it. A length with small factors takes Cooley and Tukey's stages. Any other, and one that varies,
// becomes a convolution of such a length, after Bluestein.
#include "onnx/operators/fft.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "onnx/known.h"

namespace ingot::onnx {
namespace {

/// Up to this length, one product with the whole basis is the faster.
constexpr int64_t kLongestDirect = 512;
constexpr int64_t kLargestRadix = 64;

/// exp(-2 pi i turns / period), or its conjugate, with the two parts on a new last axis.
Var unit_circle(Var turns, const Expr& period, bool inverse, DType dtype) {
  const Var angle = cast(map(Fn::Rem, {turns, period}), DType::F64) * ((inverse ? 2 : -2) * std::numbers::pi) / period;
  const auto part = [&](Fn fn) { return unsqueeze(cast(map(fn, {angle}), dtype), angle.rank()); };
  return concat({part(Fn::Cos), part(Fn::Sin)}, angle.rank());
}

/// The same at each row times each column. Folding would not make a table this large.
Var roots(Var like, const Expr& rows, const Expr& columns, const Expr& period, bool inverse) {
  constexpr int64_t kLargestTable = 1 << 22;
  Builder& builder = *like.builder;
  const auto dims = constant_dims({rows, columns, period});
  if (!dims || (*dims)[2] == 0 || (rows * columns).range().hi > kLargestTable)
    return unit_circle(iota(builder, rows, 1) * iota(builder, columns), period, inverse, like.dtype());
  const auto [height, width, length] = std::tuple((*dims)[0], (*dims)[1], (*dims)[2]);
  const Tensor table(like.dtype(), {height, width, 2});
  for (int64_t k = 0; k < height * width; ++k) {
    const double share = static_cast<double>(k / width * (k % width) % length) / static_cast<double>(length);
    const double angle = (inverse ? 2 : -2) * std::numbers::pi * share;
    store_scalar(table.data(), like.dtype(), 2 * k, std::cos(angle));
    store_scalar(table.data(), like.dtype(), 2 * k + 1, std::sin(angle));
  }
  return constant(builder, table);
}

Var part_of(Var z, int part) { return slice(z, -1, part, 1); }
Var times_i(Var z) { return concat({-part_of(z, 1), part_of(z, 0)}, z.rank() - 1); }

/// `a` may be real.
Var complex_product(Var a, Var b) { return a.extent(-1) == 1 ? a * b : part_of(a, 0) * b + part_of(a, 1) * times_i(b); }

Var by_basis(Var x, const Expr& length, const Expr& bins, bool inverse) {
  const Expr samples = x.extent(-2), parts = x.extent(-1);
  Var basis = unsqueeze(roots(x, samples, bins, length, inverse), 1);
  if (parts == 2) basis = concat({basis, times_i(basis)}, 1);
  const int axis = x.rank() - 2;
  const Var y = matmul(regroup(x, axis, 2, {samples * parts}), reshape(basis, {samples * parts, bins * 2}));
  return regroup(y, axis, 1, {bins, 2});
}

/// Of [rows, samples, parts], where the samples are the product of the radices.
Var in_stages(Var x, std::span<const Expr> radices, bool inverse) {
  const Expr rows = x.extent(0), first = radices[0], rest = product(radices.subspan(1));
  if (radices.size() == 1) return by_basis(x, first, first, inverse);
  Var y = by_basis(transpose(reshape(x, {rows, first, rest, x.extent(2)}), {0, 2, 1, 3}), first, first, inverse);
  y = transpose(complex_product(y, roots(x, rest, first, first * rest, inverse)), {0, 2, 1, 3});
  y = in_stages(reshape(y, {rows * first, rest, 2}), radices.subspan(1), inverse);
  return reshape(transpose(reshape(y, {rows, first, rest, 2}), {0, 2, 1, 3}), {rows, first * rest, 2});
}

/// Nothing if the length has a large prime factor.
std::optional<Shape> radices_of(int64_t length) {
  Shape radices;
  while (length > kLargestRadix) {
    int64_t radix = kLargestRadix;
    while (length % radix != 0) --radix;
    if (radix == 1) break;
    radices.emplace_back(radix);
    length /= radix;
  }
  radices.emplace_back(length);
  return length <= kLongestDirect ? std::optional(radices) : std::nullopt;
}

Var by_convolution(Var x, bool inverse) {
  constexpr int64_t kPair = kLargestRadix * kLargestRadix;
  const Expr length = x.extent(1);
  const auto fixed = length.constant();
  const Shape radices = fixed ? radices_of(static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * *fixed))).value()
                              : Shape{kLargestRadix, kLargestRadix, 2 * length / kPair + 1};
  const Expr padded = product(radices);
  const Var time = iota(*x.builder, length), lag = iota(*x.builder, padded), distance = minimum(lag, padded - lag);
  const Var chirp = unit_circle(time * time, 2 * length, inverse, x.dtype());
  const Var filter = unsqueeze(unit_circle(distance * distance, max(2 * length, 1), !inverse, x.dtype()), 0);
  const Var signal = pad(complex_product(x, chirp), 1, 0, padded - length, 0);
  const Var spectrum = complex_product(in_stages(signal, radices, false), in_stages(filter, radices, false) / padded);
  return complex_product(slice(in_stages(spectrum, radices, true), 1, 0, length), chirp);
}

}  // namespace

Var fourier_transform(Var x, const Expr& length, const Expr& bins, bool inverse) {
  const int64_t parts = constant_of(x.extent(-1), "whether the signal is complex");
  if (parts != 1 && parts != 2) fail("expected a last extent of 1 or 2, found {}", to_string(x.shape()));
  const auto scaled = [&](Var y) { return inverse ? y / length : y; };
  if (x.extent(-2).range().hi <= kLongestDirect && bins.range().hi <= kLongestDirect)
    return scaled(by_basis(x, length, bins, inverse));

  Shape batch = x.shape();
  batch.resize(batch.size() - 2);
  const Var rows = reshape(pad(x, x.rank() - 2, 0, length - x.extent(-2), 0), {product(batch), length, parts});
  const auto radices = length.is_constant() ? radices_of(length.range().hi) : std::nullopt;
  const Var y = radices ? in_stages(rows, *radices, inverse) : by_convolution(rows, inverse);
  return scaled(regroup(slice(y, 1, 0, bins), 0, 1, batch));
}

}  // namespace ingot::onnx
