// Quantized values, and the products that read them.
#pragma once

#include "passes/passes.h"
#include "passes/quantized/weights.h"
#include "passes/rewriter.h"

namespace ingot::passes {

/// The numbers `scale * (quantized - zero)`. The scale is positive.
struct Quantized {
  ValueId quantized = 0;
  double scale = 1, zero = 0;
};

/// `fn` of a float32 value and a number.
ValueId with_number(Builder& builder, Fn fn, ValueId value, double number);

/// Appends a primitive whose result is quantized values.
ValueId add_quantized(Builder& builder, Op op, std::vector<ValueId> operands, DType levels);

/// Gives unnamed quantized values the name of the tensor that they stand for, so that an analysis can read it from
/// them.
void name_quantized(Graph& graph, const Quantized& value, const Value& source);

/// The numbers themselves.
ValueId dequantize(Builder& builder, const Quantized& value, DType dtype);

/// Whether the result is some of the operands' elements, chosen so that it does not matter when they are rounded.
bool moves_quantized(const Node& node);

/// Whether the node is a convolution or matrix product whose weights and windows suit 8-bit tensor cores.
bool suits_quantized(const Graph& graph, const Node& node);

/// Moves a convolution's padding into a primitive before it, which fills it with `zero`, a scalar.
ValueId pad_with_zero_point(Builder& builder, op::Conv& conv, ValueId quantized, ValueId zero);

/// `fn` of a float32 value and one number for each position along an axis.
ValueId with_channels(Builder& builder, Fn fn, ValueId value, int axis, const std::vector<double>& numbers);

/// Whether the node is a convolution or matrix product that 8-bit tensor cores can run, and no pin keeps it from them.
bool takes_quantized(const Graph& graph, const Node& node, const Pins& pins);

/// Appends such a node's product of quantized values, and the scales. Returns the value that stands for its result.
ValueId multiply_quantized(Builder& builder, const Node& node, const Quantized& x, const QuantizedWeights& weights,
                           DType dtype);

}  // namespace ingot::passes
