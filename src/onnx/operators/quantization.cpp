// Quantized operators, as the arithmetic that defines them. On weights, QuantizeLinear and DequantizeLinear are
// recipes.
#include "base/formats.h"
#include "base/lazy/recipes.h"
#include "base/tensors.h"
#include "graph/fold.h"
#include "onnx/call.h"
#include "onnx/codes.h"

namespace ingot::onnx {
namespace {

/// A scale or zero point, spread over the tensor, one axis, or blocks of one axis.
Var spread(const Call& c, Var parameter) {
  const int64_t block = c.integer("block_size", 0);
  if (block <= 0) return product(parameter.shape()) == 1 ? reshape(parameter, {}) : along(parameter, c.axis(1), c[0]);
  const int axis = c.axis(1);
  if (parameter.rank() != c[0].rank()) {
    fail("expected a parameter for each block of {}, found {}", to_string(c[0].shape()), to_string(parameter.shape()));
  }
  return take(parameter, axis, iota(c.builder, c[0].extent(axis)) / block);
}

/// A zero point may only trade one of the two 8-bit types for the other, which tensor cores then take as it is.
Var to_byte_levels(Var quantized, Var zero, DType to) {
  const LazyTensor* known = stored_constant(zero.builder->graph(), zero.id);
  for (const DType levels : {DType::I8, DType::U8}) {
    if (known && known->count() == 1 && as_double(element(*known, 0)) == lowest_level(to) - lowest_level(levels)) {
      return map(rounding_to(levels), {quantized}) + zero;
    }
  }
  return map(rounding_to(to), {map(Fn::Round, {quantized}) + zero});
}

/// Rounds `quantized`, adds the zero point and saturates.
Var to_integers(Var quantized, const Operand& zero, DType to) {
  if (float_format(to) || size_of(to) > 2) fail("expected an integer type of up to 16 bits, found {}", name_of(to));
  if (has_levels(to) && quantized.dtype() == DType::F32)
    return cast(to_byte_levels(quantized, zero.like(quantized), to), to);
  const int64_t levels = int64_t{1} << bits_of(to), lowest = is_signed_integer(decoded_type(to)) ? -levels / 2 : 0;
  return cast(clamp(map(Fn::Round, {quantized}) + zero, lowest, lowest + levels - 1), to);
}

/// As `to_integers`, or to a small float.
Var to_levels(const Call& c, Var quantized, const Operand& zero, DType to) {
  if (!is_coded(to) || !float_format(to)) return to_integers(quantized, zero, to);
  // Subtracting keeps the sign of a zero.
  const Var moved = quantized - (0 - zero.like(quantized));
  const bool saturates = c.flag("saturate", true);
  Var codes = encoded(moved, to, {saturates});
  if (has_levels(to) && saturates && moved.dtype() == DType::F32) codes.numbers = map(rounding_to(to), {moved}).id;
  return codes;
}

DType type_attribute(const Call& c, std::string_view name, DType otherwise) {
  return c.integer(name, 0) == 0 ? otherwise : to_dtype(c.integer(name));
}

/// The scale's type, if that has arithmetic.
DType real_type(const Call& c) { return is_float(c[1].dtype()) ? c[1].dtype() : DType::F32; }

/// A node's operands, where they are weights with regular scales. The parameters have the weights' rank.
struct ConstantOperands {
  Dims block;
  std::vector<LazyTensor> list;
};

bool are_all_zero(const LazyTensor& codes) {
  if (lazy::is_large(codes)) return false;
  const Tensor bytes = codes.get();
  return as_text(bytes).find_first_not_of('\0') == std::string_view::npos;
}

std::optional<ConstantOperands> constant_operands(const Call& c) {
  const Graph& graph = c.builder.graph();
  const auto is_constant = [&](size_t k) { return graph.made_by<op::Constant>(c[k].id) != nullptr; };
  if (!is_constant(0) || !is_constant(1) || (c.has(2) && !is_constant(2))) return {};
  const auto value = [&](Var x) { return graph.made_by<op::Constant>(x.id)->value; };
  const LazyTensor x = value(c[0]), given = value(c[1]);
  if (x.count() <= 1 || (x.dims().size() < 2 && !lazy::is_large(x))) return {};

  Dims block = x.dims(), blocks(block.size(), 1);
  const int64_t size = c.integer("block_size", 0);
  if (size > 0 || given.count() != 1) {
    const int axis = c.axis(1);
    if (size > 0) std::swap(block, blocks);
    block[axis] = std::clamp<int64_t>(size, 1, x.dims()[axis]);
    blocks[axis] = ceil_div(x.dims()[axis], block[axis]);
    if (given.dims() != (size > 0 ? blocks : Dims{blocks[axis]})) return {};
  }
  const bool is_plain = is_float(c[1].dtype()) && c[1].dtype() != DType::F64;
  ConstantOperands operands{block, {x, lazy::reshaped(is_plain ? given : value(cast(c[1], DType::F32)), blocks)}};
  if (!c.has(2)) return operands;
  const LazyTensor zeros = value(c[2]);
  if (zeros.dims() != given.dims() && (zeros.count() != 1 || given.count() != 1)) return {};
  if (!are_all_zero(zeros)) operands.list.push_back(lazy::reshaped(zeros, blocks));
  return operands;
}

std::optional<Var> quantize_weights(const Call& c, DType precision) {
  const DType to = c.has(2) ? c[2].dtype() : type_attribute(c, "output_dtype", DType::U8);
  const bool is_float8 = to == DType::F8E4M3FN && c.flag("saturate", true);
  const auto is_single = [](DType t) { return t == DType::F32 || is_narrow_float(t); };
  const bool is_integer = size_of(to) == 1 && to != DType::Bool && !float_format(to);
  if (!is_single(c[0].dtype()) || !is_single(precision) || !(is_integer || is_float8)) return {};
  const auto operands = constant_operands(c);
  if (!operands || (is_float8 && operands->list.size() > 2)) return {};
  const ValueId codes = c.builder.constant(lazy::quantized({operands->block, to, precision}, operands->list));
  return Var{&c.builder, codes, nullptr, is_coded(to) ? std::optional(to) : std::nullopt};
}

Var quantize(const Call& c) {
  const DType precision = type_attribute(c, "precision", real_type(c)), wide = compute_type(precision);
  if (const std::optional<Var> codes = quantize_weights(c, precision)) return *codes;
  const Var quantized = cast(cast(cast(c[0], wide) / spread(c, cast(c[1], wide)), precision), wide);
  if (!c.has(2)) return to_levels(c, quantized, 0, type_attribute(c, "output_dtype", DType::U8));
  return to_levels(c, quantized, spread(c, cast(c[2], wide)), c[2].dtype());
}

Var dequantize(const Call& c) {
  const DType codes = c[0].dtype(), to = type_attribute(c, "output_dtype", real_type(c));
  const bool has_bytes = size_of(codes) == 1 && (!c.has(2) || c[2].dtype() == codes);
  if (const auto operands = has_bytes ? constant_operands(c) : std::nullopt) {
    return cast(constant(c.builder, lazy::dequantized({operands->block, codes}, operands->list)), to);
  }
  Var x = cast(c[0], DType::F32);
  if (c.has(2)) x = x - spread(c, cast(c[2], DType::F32));
  return cast(x * spread(c, cast(c[1], DType::F32)), to);
}

Vars dynamic_quantize(const Call& c) {
  const Var x = c[0];
  const auto extreme = [&](Fn fn) { return map(fn, {reshape(reduce(fn, x, row_major(x.rank())), {}), 0}); };
  const Var low = extreme(Fn::Min), range = extreme(Fn::Max) - low;
  const Var scale = select(equal(range, 0), 1, range / 255);
  const Var zero = to_integers(-low / scale, 0, DType::U8);
  return {to_integers(x / scale, cast(zero, x.dtype()), DType::U8), scale, zero};
}

/// A parameter for the whole operand or for one of its axes. Those of batched matrices come ready to broadcast.
Var lined_up(Var parameter, int axis, Var x) { return parameter.rank() > 1 ? parameter : along(parameter, axis, x); }

/// An operand less its zero point, as int32, or as float32 if it is a small float.
Var centered(const Call& c, size_t input, size_t zero, int axis) {
  const DType wide = float_format(c[input].dtype()) ? DType::F32 : DType::I32;
  const auto is_constant = [&](size_t k) { return c.builder.graph().made_by<op::Constant>(c[k].id) != nullptr; };
  if (wide == DType::I32 && c.has(zero) && is_constant(input) && is_constant(zero) && c[zero].rank() <= 1 &&
      c[input].rank() > 1) {
    // As a recipe, so that the weights keep their size.
    const Var ones = constant(c.builder, filled(DType::F32, constant_dims(c[zero].shape()).value(), 1.0));
    return cast(c.apply("DequantizeLinear", {c[input], ones, c[zero]}, {{"axis", int64_t{axis}}})[0], wide);
  }
  const Var x = cast(c[input], wide);
  return c.has(zero) ? x - lined_up(cast(c[zero], wide), axis, x) : x;
}

/// Takes sums to the output's scale and zero point, which are inputs 6 and 7.
Var requantize(const Call& c, Var sums, int left_axis, int right_axis) {
  const auto scale = [&](size_t input, int axis) { return lined_up(cast(c[input], DType::F32), axis, sums); };
  const Var quantized = cast(sums, DType::F32) * (scale(1, left_axis) * scale(4, right_axis) / scale(6, left_axis));
  return to_levels(c, quantized, scale(7, left_axis), c[7].dtype());
}

Var quantized_matmul(const Call& c) {
  return requantize(c, matmul(centered(c, 0, 2, -2), centered(c, 3, 5, -1)), -2, -1);
}

Var quantized_conv(const Call& c) {
  const Var sums = cast(convolve(c, centered(c, 0, 2, 1), centered(c, 3, 5, 0)), DType::F32);
  return requantize(c, c.has(8) ? sums + along(cast(c[8], DType::F32), 1, sums) : sums, 1, 1);
}

}  // namespace

Operators quantization_operators() {
  constexpr std::string_view kConv = "auto_pad dilations group kernel_shape pads strides";
  return {
      {"ConvInteger", [](const Call& c) { return convolve(c, centered(c, 0, 2, 1), centered(c, 1, 3, 0)); }, kConv},
      {"DequantizeLinear", dequantize, "axis block_size output_dtype"},
      {"DynamicQuantizeLinear", dynamic_quantize},
      {"MatMulInteger", [](const Call& c) { return matmul(centered(c, 0, 2, -2), centered(c, 1, 3, -1)); }},
      {"QLinearConv", quantized_conv, kConv},
      {"QLinearMatMul", quantized_matmul},
      {"QuantizeLinear", quantize, "axis block_size output_dtype precision saturate"},
  };
}

}  // namespace ingot::onnx
