// A layer's weights as quantized values, with one scale for each output channel.
#pragma once

#include "graph/graph.h"

namespace ingot::passes {

struct QuantizedWeights {
  LazyTensor quantized;        // float32, of the weights' shape
  std::vector<double> scales;  // for each output channel
};

// The weights are the product's second operand. They are finite, and it is no transposed convolution.

/// Rounds them, with each channel's largest magnitude on the highest level.
QuantizedWeights round_weights(const Op& product, const LazyTensor& weights, DType levels);

/// The model's own quantized values less their zero points, if they have one scale for each channel and fit `levels`.
std::optional<QuantizedWeights> given_weights(const Op& product, const LazyTensor& weights, DType levels);

/// The sum of each output channel's elements.
std::vector<double> channel_sums(const Op& product, const LazyTensor& weights);

/// Whole weights as `quantized` plus a shift for each output channel.
struct IntegerWeights {
  LazyTensor quantized;             // float32
  std::vector<double> shifts = {};  // empty if all are 0
  bool fits = true;                 // whether int8 holds `quantized`
  double largest = 0;               // the magnitude of any one weight
  double weight = 0;                // bounds the sum of a channel's magnitudes, with and without the shifts
};

IntegerWeights shift_into_int8(const Op& product, const LazyTensor& weights);

}  // namespace ingot::passes
