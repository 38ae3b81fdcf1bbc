// ONNX Runtime's operators on 8-bit activations, as the standard's quantized operators around its float ones.
#include "onnx/call.h"

namespace ingot::onnx {
namespace {

/// The numbers of the input at `first`, which its scale and zero point follow.
Var real_input(const Call& c, size_t first) {
  return c.apply("DequantizeLinear", {c[first], c.scalar(first + 1), c.given(first + 2)})[0];
}

/// At the scale of input `scale` and the zero point after it, in the type of `model` if there is none.
Var requantized(const Call& c, Var x, size_t scale, Var model) {
  return c.apply("QuantizeLinear", {x, c.scalar(scale), c.given(scale + 1).value_or(Operand(0).like(model))})[0];
}

Var around_unary(const Call& c, std::string_view type, Attributes attributes = {}) {
  const bool is_last = c.flag("channels_last");
  const Var x = real_input(c, 0), y = c.apply(type, {is_last ? move_axis(x, -1, 1) : x}, std::move(attributes))[0];
  return requantized(c, is_last ? move_axis(y, 1, -1) : y, 3, c[0]);
}

Var around_binary(const Call& c, Fn fn) {
  return requantized(c, map(fn, {real_input(c, 0), real_input(c, 3)}), 6, c[0]);
}

Var quantized_softmax(const Call& c) {
  const Var x = real_input(c, 0);
  const std::vector<int> axes = axis_range(c.axis(-1), c.integer("opset") < 13 ? x.rank() : c.axis(-1) + 1);
  return requantized(c, softmax(x, axes), 3, c[0]);
}

Var quantized_concat(const Call& c) {
  Call::Inputs parts;
  for (size_t first = 2; first < c.input_count(); first += 3) parts.emplace_back(real_input(c, first));
  return requantized(c, c.apply("Concat", parts, c.attributes())[0], 0, c[2]);
}

Var quantized_where(const Call& c) { return requantized(c, select(c[0], real_input(c, 1), real_input(c, 4)), 7, c[1]); }

/// Without a scale for it, the result is float.
Var quantized_gemm(const Call& c) {
  const auto matrix = [&](size_t input, std::string_view flag) {
    return c.flag(flag) ? move_axis(c[input], -1, -2) : c[input];
  };
  Var sums =
      cast(c.apply("MatMulInteger", {matrix(0, "transA"), matrix(3, "transB"), c.given(2), c.given(5)})[0], DType::F32);
  if (c.has(6)) sums = sums + broadcast(cast(c[6], DType::F32), sums.shape());
  const Var y = sums * (c.scalar(1) * along(c[4], -1, sums) * c.real("alpha", 1));
  return c.has(7) ? requantized(c, y, 7, c[0]) : y;
}

Var matmul_to_float(const Call& c) {
  const Var sums = cast(c.apply("MatMulInteger", {c[0], c[1], c.given(4), c.given(5)})[0], DType::F32);
  // A vector of either operand's scales has one for each column.
  const Var y = sums * broadcast(cast(c[2], DType::F32) * cast(c[3], DType::F32), sums.shape());
  return cast(c.has(6) ? y + along(cast(c[6], DType::F32), -1, y) : y, c[2].dtype());
}

Vars dynamic_matmul(const Call& c) {
  const Vars a = c.apply("DynamicQuantizeLinear", {c[0]});
  return c.apply("com.microsoft::MatMulIntegerToFloat", {a[0], c[1], a[1], c[2], a[2], c.given(3), c.given(4)});
}

/// Inputs 2 to 6 are EmbedLayerNormalization's weights, with their scales from input 8 on, and zero points from 13.
Vars quantized_embedding(const Call& c) {
  Call::Inputs inputs{c[0], c.given(1)};
  for (size_t k = 2; k < 7; ++k) {
    const Call::Inputs parts{c.given(k), c.given(k + 6), c.given(k + 11)};
    inputs.push_back(parts[0] ? std::optional(c.apply("DequantizeLinear", parts)[0]) : std::nullopt);
  }
  inputs.push_back(c.given(7));
  return c.apply("com.microsoft::EmbedLayerNormalization", inputs, c.attributes());
}

Vars as_standard(const Call& c, std::string_view type) {
  return c.apply(type, {c[0], c[1], c.given(2)}, c.attributes());
}

}  // namespace

Operators onnx_runtime_integer_operators() {
  constexpr int kPlain = Operator::kOnnxRuntime;
  return {
      {"com.microsoft::DequantizeLinear", [](const Call& c) { return as_standard(c, "DequantizeLinear"); }, "axis",
       kPlain},
      {"com.microsoft::DynamicQuantizeMatMul", dynamic_matmul, "", kPlain},
      {"com.microsoft::MatMulIntegerToFloat", matmul_to_float, "", kPlain},
      {"com.microsoft::QEmbedLayerNormalization", quantized_embedding, "epsilon", kPlain},
      {"com.microsoft::QGemm", quantized_gemm, "alpha transA transB", kPlain},
      {"com.microsoft::QLinearAdd", [](const Call& c) { return around_binary(c, Fn::Add); }, "", kPlain},
      {"com.microsoft::QLinearAveragePool",
       [](const Call& c) { return around_unary(c, "AveragePool", c.attributes()); },
       "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides", kPlain},
      {"com.microsoft::QLinearConcat", quantized_concat, "axis", kPlain},
      {"com.microsoft::QLinearGlobalAveragePool", [](const Call& c) { return around_unary(c, "GlobalAveragePool"); },
       "channels_last", kPlain},
      {"com.microsoft::QLinearLeakyRelu", [](const Call& c) { return around_unary(c, "LeakyRelu", c.attributes()); },
       "alpha", kPlain},
      {"com.microsoft::QLinearMul", [](const Call& c) { return around_binary(c, Fn::Mul); }, "", kPlain},
      {"com.microsoft::QLinearSigmoid", [](const Call& c) { return around_unary(c, "Sigmoid"); }, "", kPlain},
      {"com.microsoft::QLinearSoftmax", quantized_softmax, "axis opset", kPlain},
      {"com.microsoft::QLinearWhere", quantized_where, "", kPlain},
      {"com.microsoft::QuantizeLinear", [](const Call& c) { return as_standard(c, "QuantizeLinear"); }, "axis", kPlain},
  };
}

}  // namespace ingot::onnx
