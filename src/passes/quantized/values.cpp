#include "passes/quantized/values.h"

#include <utility>

#include "base/tensors.h"

namespace ingot::passes {
namespace {

/// The most terms whose sum always fits an int32.
constexpr int64_t kMostTerms = INT32_MAX / (255 * 128);

ValueId with_constant(Builder& builder, Fn fn, ValueId value, const Tensor& constant) {
  const ValueId spread = builder.add(op::Broadcast{builder.shape(value)}, {builder.constant(constant)});
  return builder.add(op::Map{fn}, {value, spread});
}

/// No library stands behind the templates here, so these are the windows that they take on every GPU.
bool is_ordinary(const op::Conv& conv, const Shape& x) {
  const auto is_plain = [&](const WindowAxis& axis) {
    return axis.is_modest(conv.axes.size()) && axis.before.is_constant() && axis.after.is_constant();
  };
  return conv.groups == 1 && !conv.transposed && conv.axes.size() <= 3 && std::ranges::all_of(conv.axes, is_plain) &&
         product(std::span(x).subspan(1)).range().lo > 0;
}

}  // namespace

ValueId with_channels(Builder& builder, Fn fn, ValueId value, int axis, const std::vector<double>& numbers) {
  Dims dims(builder.shape(value).size(), 1);
  dims[axis] = std::ssize(numbers);
  const Tensor constant(DType::F32, dims);
  std::ranges::copy(numbers, constant.data<float>());
  return with_constant(builder, fn, value, constant);
}

// A convolution pads with the quantized value 0, which stands for 0 only where there is no zero point.
ValueId pad_with_zero_point(Builder& builder, op::Conv& conv, ValueId quantized, ValueId zero) {
  op::Pad pad{Shape(2), Shape(2)};
  for (WindowAxis& axis : conv.axes) {
    pad.before.push_back(std::exchange(axis.before, 0));
    pad.after.push_back(std::exchange(axis.after, 0));
  }
  if (pad.before == Shape(pad.before.size()) && pad.after == pad.before) return quantized;
  const DType levels = builder.graph().values[quantized].storage;
  return add_quantized(builder, pad, {quantized, zero}, levels);
}

ValueId with_number(Builder& builder, Fn fn, ValueId value, double number) {
  return with_constant(builder, fn, value, filled(DType::F32, Dims(builder.shape(value).size(), 1), number));
}

ValueId add_quantized(Builder& builder, Op op, std::vector<ValueId> operands, DType levels) {
  const ValueId quantized = builder.add(std::move(op), std::move(operands));
  builder.graph().values[quantized].storage = levels;
  return quantized;
}

void name_quantized(Graph& graph, const Quantized& value, const Value& source) {
  Value& quantized = graph.values[value.quantized];
  if (!quantized.tensor.empty() || value.zero != 0) return;
  quantized.tensor = source.tensor;
  quantized.exponent = source.exponent;
  quantized.scale = value.scale;
}

ValueId dequantize(Builder& builder, const Quantized& value, DType dtype) {
  ValueId result = value.quantized;
  if (value.zero != 0) result = with_number(builder, Fn::Sub, result, value.zero);
  if (value.scale != 1) result = with_number(builder, Fn::Mul, result, value.scale);
  return dtype == DType::F32 ? result : builder.add(op::Cast{dtype}, {result});
}

bool moves_quantized(const Node& node) {
  if (const auto* window = std::get_if<op::Window>(&node.op)) return window->combine == Fn::Max && meets_data(*window);
  return is<op::Reshape, op::Transpose, op::Slice, op::Concat>(node);
}

bool suits_quantized(const Graph& graph, const Node& node) {
  const auto* weights = is<op::Conv, op::Matmul>(node) ? graph.made_by<op::Constant>(node.inputs[1]) : nullptr;
  if (!weights || weights->value.count() == 0) return false;
  const Dims& dims = weights->value.dims();
  const auto* conv = std::get_if<op::Conv>(&node.op);
  if (conv ? !is_ordinary(*conv, graph.type(node.inputs[0]).shape) : dims.size() != 2) return false;
  return weights->value.count() / dims[conv ? 0 : 1] <= kMostTerms;
}

bool takes_quantized(const Graph& graph, const Node& node, const Pins& pins) {
  const auto is_pinned = [&](const std::string& name) { return pins.contains(name) && !is_quantized(pins.at(name)); };
  return suits_quantized(graph, node) && compute_type(graph.type(node.result).dtype) == DType::F32 &&
         std::ranges::none_of(node.origins, is_pinned) &&
         graph.made_by<op::Constant>(node.inputs[1])->value.summary().is_finite;
}

ValueId multiply_quantized(Builder& builder, const Node& node, const Quantized& x, const QuantizedWeights& weights,
                           DType dtype) {
  Op op = node.op;
  auto* const conv = std::get_if<op::Conv>(&op);
  const ValueId left = conv && x.zero != 0
                           ? pad_with_zero_point(builder, *conv, x.quantized, builder.scalar(DType::F32, x.zero))
                           : x.quantized;
  const DType levels = signed_levels(precision_of(builder.graph().values[x.quantized].storage));
  const ValueId sums = builder.add(op, {left, add_quantized(builder, op::Constant{weights.quantized}, {}, levels)});

  std::vector<double> scales = weights.scales, shifts;
  if (x.zero != 0) shifts = channel_sums(op, weights.quantized);
  for (double& scale : scales) scale *= x.scale;
  for (double& shift : shifts) shift *= x.zero;
  const int axis = conv ? 1 : builder.type(sums).rank() - 1;
  const ValueId centered = x.zero == 0 ? sums : with_channels(builder, Fn::Sub, sums, axis, shifts);
  const ValueId result = with_channels(builder, Fn::Mul, centered, axis, scales);
  return dtype == DType::F32 ? result : builder.add(op::Cast{dtype}, {result});
}

}  // namespace ingot::passes
