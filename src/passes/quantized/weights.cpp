#include "passes/quantized/weights.h"

#include <numeric>

#include "base/formats.h"
#include "base/lazy/recipes.h"
#include "base/tensors.h"

namespace ingot::passes {
namespace {

using Row = std::span<const float>;

int channel_axis(const Op& product) { return std::holds_alternative<op::Matmul>(product) ? 1 : 0; }

/// What `measure` gives for each output channel.
template <class Measure>
std::vector<double> by_channel(const Op& product, const LazyTensor& weights, Measure measure) {
  const LazyTensor rows = channel_axis(product) == 1 ? lazy::transposed(weights, {1, 0}) : weights;
  std::vector<double> results(rows.dims()[0]);
  const int64_t length = rows.count() / rows.dims()[0];
  lazy::for_each_slab(rows, [&](int64_t first, const Tensor& slab) {
    const Tensor floats = converted(slab, DType::F32);
    for (int64_t k = 0; k < slab.dims()[0]; ++k) {
      results[first + k] = measure(Row(floats.data<float>() + k * length, length));
    }
  });
  return results;
}

/// The codes less their zero points, as float32. `operands` are those of a Dequantized step.
LazyTensor without_scales(const Dims& block, DType codes, std::vector<LazyTensor> operands) {
  if (codes == DType::I8 && operands.size() == 2) return lazy::converted(operands[0], DType::F32);
  operands[1] = filled(DType::F32, operands[1].dims(), 1.0);
  return lazy::dequantized({block, codes}, std::move(operands));
}

}  // namespace

QuantizedWeights round_weights(const Op& product, const LazyTensor& weights, DType levels) {
  const std::vector<double> scales = by_channel(product, weights, [&](Row row) {
    const float peak = std::abs(std::ranges::max(row, {}, [](float v) { return std::abs(v); }));
    return peak == 0 ? 1 : std::max(peak / highest_level(levels), std::numeric_limits<float>::denorm_min());
  });
  Dims block = weights.dims(), channels(block.size(), 1);
  std::swap(block[channel_axis(product)], channels[channel_axis(product)]);
  const Tensor divisors(DType::F32, channels);
  std::ranges::copy(scales, divisors.data<float>());
  const LazyTensor codes = lazy::quantized({block, levels}, {weights, divisors});
  return {without_scales(block, levels, {codes, divisors}), scales};
}

std::optional<QuantizedWeights> given_weights(const Op& product, const LazyTensor& weights, DType levels) {
  const std::optional<LazyTensor> form = lazy::as_dequantized(weights);
  if (!form || !lazy::has_codes(*form)) return std::nullopt;
  const auto& step = *form->made_by<lazy::Dequantized>();
  const LazyTensor& scales = form->operands()[1];
  const int axis = channel_axis(product);
  if (scales.count() != scales.dims()[axis]) return std::nullopt;

  QuantizedWeights result{without_scales(step.block, step.values, form->operands())};
  const bool always_fit = form->operands().size() == 2 && step.values == levels;
  const auto strays = [&](Row row) {
    return std::ranges::any_of(row, [&](float v) { return nearest_level(levels, v) != v; });
  };
  if (!always_fit && std::ranges::max(by_channel(product, result.quantized, strays)) > 0) return std::nullopt;
  for (int64_t channel = 0; channel < weights.dims()[axis]; ++channel) {
    result.scales.push_back(as_double(element(scales, channel / step.block[axis])));
  }
  return result;
}

IntegerWeights shift_into_int8(const Op& product, const LazyTensor& weights) {
  IntegerWeights result{.quantized = lazy::converted(weights, DType::F32)};
  const auto [lows, highs] = std::pair(by_channel(product, weights, [](Row row) { return std::ranges::min(row); }),
                                       by_channel(product, weights, [](Row row) { return std::ranges::max(row); }));
  for (size_t k = 0; k < lows.size(); ++k) {
    result.fits &= highs[k] - lows[k] <= UINT8_MAX;
    result.shifts.push_back(std::min(lows[k] - INT8_MIN, 0.0) + std::max(highs[k] - INT8_MAX, 0.0));
    result.largest = std::max({result.largest, -lows[k], highs[k]});
  }
  const auto magnitude = [](Row row) {
    return std::transform_reduce(row.begin(), row.end(), 0.0, std::plus(), [](float v) { return std::abs(v); });
  };
  result.weight = std::ranges::max(by_channel(product, weights, magnitude));
  if (!result.fits || std::ranges::count(result.shifts, 0.0) == std::ssize(lows)) {
    result.shifts.clear();
    return result;
  }
  Dims block = weights.dims(), channels(block.size(), 1);
  std::swap(block[channel_axis(product)], channels[channel_axis(product)]);
  const Tensor zeros(DType::I8, channels), ones = filled(DType::F32, channels, 1.0);
  std::ranges::transform(result.shifts, zeros.data<int8_t>(), [](double shift) { return static_cast<int8_t>(-shift); });
  result.quantized = lazy::converted(lazy::quantized({block, DType::I8}, {result.quantized, ones, zeros}), DType::F32);
  const double farthest = std::abs(std::ranges::max(result.shifts, {}, [](double v) { return std::abs(v); }));
  result.fits = farthest <= INT8_MAX;
  result.weight += farthest * static_cast<double>(weights.count()) / static_cast<double>(lows.size());
  return result;
}

std::vector<double> channel_sums(const Op& product, const LazyTensor& weights) {
  return by_channel(product, weights, [](Row row) { return std::accumulate(row.begin(), row.end(), 0.0); });
}

}  // namespace ingot::passes
