// ONNX Runtime's operators on weights that are quantized in blocks. Where DequantizeLinear can say the same, they use
// it, so that products and gathers read the codes as the file stores them.
#include "base/lazy/recipes.h"
#include "base/tensors.h"
#include "onnx/call.h"
#include "onnx/checks.h"

namespace ingot::onnx {
namespace {

int code_bits(const Call& c) {
  const int64_t bits = c.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    fail(ErrorKind::Unsupported, "expected 2, 4 or 8 for the attribute 'bits', found {}", bits);
  return static_cast<int>(bits);
}

Var shaped(Var x, const Shape& shape, std::string_view what) {
  x.builder->require_equal(product(x.shape()), product(shape),
                           fmt::format("expected {} for {}, found {}", to_string(shape), what, to_string(x.shape())));
  return reshape(x, shape);
}

/// The first `count` unsigned codes of each run of bytes along the last axis, from each byte's lowest bits up.
Var unpacked(Var bytes, int bits, const Expr& count) {
  if (bytes.dtype() != DType::U8) fail("expected uint8 for packed codes, found {}", name_of(bytes.dtype()));
  const int64_t each = 8 / bits;
  const DType dtype = bits == 2 ? DType::U2 : bits == 4 ? DType::U4 : DType::U8;
  bytes.builder->require(bytes.extent(-1) * each - count, fmt::format("expected {} codes in a row", count.str()));
  Var codes = bytes;
  const auto* known = bytes.builder->graph().made_by<op::Constant>(bytes.id);
  if (each > 1 && known) {
    const auto* stored = known->value.made_by<lazy::Stored>();
    lazy::Stored step = stored && stored->packed_bits == 0 ? *stored : lazy::Stored{known->value.get()};
    step.packed_bits = bits;
    Dims dims = known->value.dims();
    dims.back() *= each;
    codes = constant(*bytes.builder, LazyTensor(dtype, dims, step, {}));
  } else if (each > 1) {
    Vars parts;
    for (int k = 0; k < each; ++k)
      parts.push_back(unsqueeze(map(Fn::Rem, {bytes / (1 << k * bits), 1 << bits}), bytes.rank()));
    codes = regroup(concat(parts, bytes.rank()), bytes.rank() - 1, 2, {bytes.extent(-1) * each});
    codes.coded = dtype;
  }
  return codes.extent(-1) == count ? codes : slice(codes, -1, 0, count);
}

/// The zero point of unsigned codes that have none: the middle of their range.
Var middle_codes(Var codes, Var scales, int bits) {
  const std::optional<Dims> dims = constant_dims(scales.shape());
  if (!dims) fail("expected scales of a fixed shape, found {}", to_string(scales.shape()));
  Var zeros = constant(*codes.builder, filled(DType::U8, *dims, int64_t{1} << (bits - 1)));
  zeros.coded = codes.coded;
  return zeros;
}

Var dequantized(const Call& c, Var codes, Var scales, std::optional<Var> zeros, int64_t axis, int64_t block) {
  Shape blocks = codes.shape();
  blocks[axis] = (blocks[axis] + block - 1) / block;
  if (zeros) zeros = shaped(*zeros, blocks, "the zero points");
  return c.apply("DequantizeLinear", {codes, shaped(scales, blocks, "the scales"), zeros},
                 {{"axis", axis}, {"block_size", block}})[0];
}

Var matmul_n_bits(const Call& c) {
  c.refuse("weight_prepacked");
  const int bits = code_bits(c);
  const int64_t depth = c.positive("K"), columns = c.positive("N"), block = c.positive("block_size");
  const int64_t blocks = ceil_div(depth, block);
  const Var codes = unpacked(shaped(c[1], {columns, blocks * block * bits / 8}, "the weights"), bits, depth);
  const Var scales = shaped(c[2], {columns, blocks}, "the scales");
  const bool has_real_zeros = c.has(3) && is_float(c[3].dtype());
  const Var zeros =
      !c.has(3)        ? middle_codes(codes, scales, bits)
      : has_real_zeros ? shaped(c[3], {columns, blocks}, "the zero points")
                       : unpacked(shaped(c[3], {columns, ceil_div(blocks * bits, 8)}, "the zero points"), bits, blocks);
  Var weights;
  if (c.has(4) || has_real_zeros) {
    // Input 4 gives each row of the weights its block.
    const Var at = c.has(4) ? checked_positions(slice(c[4], 0, 0, depth), blocks) : iota(c.builder, depth) / block;
    const auto spread = [&](Var parameter) { return take(cast(parameter, DType::F32), 1, at); };
    weights = cast((cast(codes, DType::F32) - spread(zeros)) * spread(scales), scales.dtype());
  } else {
    weights = dequantized(c, codes, scales, zeros, 1, block);
  }
  const Var y = matmul(c[0], move_axis(weights, 0, 1));
  return c.has(5) ? y + along(c[5], -1, y) : y;
}

/// Unlike Gather's, an index out of range is defined, and gives zeros.
Var gather_blocks(const Call& c) {
  const int rank = c[0].rank(), axis = to_axis(c.integer("quantize_axis", 1), rank);
  const int gathered = to_axis(c.integer("gather_axis", 0), rank);
  Var codes = c[0], scales = c[2];
  std::optional<Var> zeros = c.given(3);
  if (codes.dtype() == DType::U8) {
    const int bits = code_bits(c);
    codes = unpacked(codes, bits, codes.extent(-1) * (8 / bits));
    zeros = zeros ? unpacked(*zeros, bits, scales.extent(-1)) : middle_codes(codes, scales, bits);
  }
  const int64_t block = c.integer("block_size", 128) == 0 ? constant_of(codes.extent(axis), "the quantized axis")
                                                          : c.positive("block_size", 128);
  Shape blocks = codes.shape();
  blocks[axis] = (blocks[axis] + block - 1) / block;
  const Var table = dequantized(c, codes, broadcast(scales, blocks), zeros, axis, block);
  const Expr count = table.extent(gathered);
  const Var indices = cast(c[1], DType::I64), places = select(indices < 0, indices + count, indices);
  return select(unsqueeze((0 <= places) & (places < count), places.rank(), rank - 1 - gathered),
                take(table, gathered, places), 0);
}

/// Codes index a table of 16 numbers, from each byte's high half, and blocks run through the flat matrix [N, K].
Var matmul_bnb4(const Call& c) {
  // The FP4 and NF4 formats of bitsandbytes.
  static constexpr float kTables[2][16] = {
      {0, 1.F / 192, 2.F / 3, 1, 1.F / 3, 0.5F, 1.F / 6, 0.25F, -0.F, -1.F / 192, -2.F / 3, -1, -1.F / 3, -0.5F,
       -1.F / 6, -0.25F},
      {-1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0, 0.0795803F,
       0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};
  const int64_t format = c.integer("quant_type"), block = c.positive("block_size");
  if (format != 0 && format != 1) fail("expected 0 or 1 for the attribute 'quant_type', found {}", format);
  const Dims dims{c.positive("N"), c.positive("K")};
  const int64_t count = element_count(dims);
  const auto known = [&](Var x, int64_t size, std::string_view what) {
    return tensor_of(shaped(x, {size}, what), what);
  };
  const Tensor bytes = known(cast(c[1], DType::U8), ceil_div(count, 2), "the weights");
  const Tensor scales = known(cast(c[2], DType::F32), ceil_div(count, block), "the scales");
  const Tensor weights(DType::F32, dims);
  for (int64_t k = 0; k < count; ++k) {
    const int code = bytes.data<uint8_t>()[k / 2] >> (k % 2 == 0 ? 4 : 0) & 15;
    weights.data<float>()[k] = kTables[format][code] * scales.data<float>()[k / block];
  }
  const Var matrix = cast(constant(c.builder, weights), c[0].dtype());
  return matmul(c[0], c.flag("transB", true) ? move_axis(matrix, 0, 1) : matrix);
}

}  // namespace

Operators onnx_runtime_weight_operators() {
  constexpr int kPlain = Operator::kOnnxRuntime;
  return {
      {"com.microsoft::GatherBlockQuantized", gather_blocks, "bits block_size gather_axis quantize_axis", kPlain},
      {"com.microsoft::MatMulBnb4", matmul_bnb4, "K N block_size quant_type training_mode transB", kPlain,
       "The weights are held as floats"},
      {"com.microsoft::MatMulNBits", matmul_n_bits, "K N accuracy_level bits block_size weight_prepacked", kPlain,
       "No prepacked or empty weights. Activations keep the engine's precision, whatever `accuracy_level` allows"},
  };
}

}  // namespace ingot::onnx
