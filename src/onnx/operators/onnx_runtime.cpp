// The fused activations, norms and products that ONNX Runtime's optimizer and model builders write, in their standard
// spellings.
#include "onnx/call.h"
#include "onnx/checks.h"
#include "onnx/operators/activation.h"
#include "onnx/operators/normalization.h"

namespace ingot::onnx {
namespace {

constexpr double kFusedEpsilon = 1e-12F;

Var widened(Var x) { return cast(x, compute_type(x.dtype())); }

/// An input with one number for each element of the last axis of `x`.
Var features(const Call& c, size_t input, Var x) {
  if (c[input].rank() != 1) fail("expected a vector for input {}, found {}", input, to_string(c[input].shape()));
  return cast(conform(c[input], 0, x.extent(-1), "the features"), x.dtype());
}

Var plus_optional(const Call& c, size_t input, Var x) { return c.has(input) ? x + features(c, input, x) : x; }

Vars simplified_norm(const Call& c) {
  const Var x = widened(c[0]);
  const Standardized s = standardize_about_zero(x, axis_range(c.axis(-1), x.rank()), c.real("epsilon", double{1e-5F}));
  return {cast(s.value * cast(c[1], x.dtype()), c[1].dtype()),
          cast(s.inverse_deviation, to_dtype(c.integer("stash_type", 1)))};
}

/// The simplified form is an RMS norm, and has no input for a shift.
Vars skip_norm(const Call& c, bool is_simplified) {
  const Var sum = plus_optional(c, is_simplified ? 3 : 4, widened(c[0]) + broadcast(widened(c[1]), c[0].shape()));
  const auto norm = is_simplified ? standardize_about_zero : standardize;
  const Standardized s = norm(sum, {to_axis(-1, sum.rank())}, c.real("epsilon", kFusedEpsilon));
  const Var scaled = s.value * features(c, 2, sum);
  return {cast(is_simplified ? scaled : plus_optional(c, 3, scaled), c[0].dtype()), cast(s.mean, DType::F32),
          cast(s.inverse_deviation, DType::F32), cast(sum, c[0].dtype())};
}

Vars embed_norm(const Call& c) {
  const Var ids = c[0];
  if (ids.rank() != 2) fail("expected ids of rank 2, found {}", to_string(ids.shape()));
  const auto rows = [&](size_t table, Var at) {
    if (c[table].rank() != 2) fail("expected a matrix for input {}, found {}", table, to_string(c[table].shape()));
    return widened(take(c[table], 0, checked_positions(at, c[table].extent(0))));
  };
  Var sum = rows(2, ids) + rows(3, c.has(8) ? c[8] : iota(c.builder, ids.extent(1)));
  if (c.has(1) || c.has(4)) sum = sum + rows(4, c[1]);
  const Var y =
      standardize(sum, {2}, c.real("epsilon", kFusedEpsilon)).value * features(c, 5, sum) + features(c, 6, sum);
  // Each row's number of tokens, or zeros without a mask.
  const Var kept = c.has(7) ? cast(equal(c[7], 1), DType::I32) : broadcast(Operand(0).like(ids), ids.shape());
  return {cast(y, c[2].dtype()), squeeze(reduce(Fn::Add, kept, {1}), {1}), cast(sum, c[2].dtype())};
}

/// With `transBatch`, an operand's rows or columns come before its batch axes.
Var fused_matmul(const Call& c) {
  const auto operand = [&](size_t input, std::string_view batch_flag, std::string_view flag) {
    const Var x = c.flag(batch_flag) ? move_axis(c[input], 0, -2) : c[input];
    return c.flag(flag) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Var a = operand(0, "transBatchA", "transA"), b = operand(1, "transBatchB", "transB");
  const double alpha = c.real("alpha", 1);
  // In 16 bits, the product may fit only once it is scaled.
  return alpha == 1 ? matmul(a, b) : cast(matmul(widened(a), widened(b)) * alpha, a.dtype());
}

}  // namespace

Operators onnx_runtime_operators() {
  constexpr int kPlain = Operator::kOnnxRuntime, kWide = kPlain | Operator::kWide;
  return {
      {"com.microsoft::BiasGelu", [](const Call& c) { return gelu(c[0] + features(c, 1, c[0])); }, "", kWide},
      {"com.microsoft::EmbedLayerNormalization", embed_norm, "epsilon mask_index_type", kPlain},
      {"com.microsoft::FastGelu", [](const Call& c) { return gelu(plus_optional(c, 1, c[0]), true); }, "", kWide},
      {"com.microsoft::FusedMatMul", fused_matmul, "alpha transA transB transBatchA transBatchB", kPlain},
      {"com.microsoft::Gelu", [](const Call& c) { return gelu(c[0]); }, "", kWide},
      {"com.microsoft::QuickGelu", [](const Call& c) { return c[0] * sigmoid(c[0] * c.real("alpha", 1.702F)); },
       "alpha", kWide},
      {"com.microsoft::SkipLayerNormalization", [](const Call& c) { return skip_norm(c, false); }, "epsilon", kPlain},
      {"com.microsoft::SkipSimplifiedLayerNormalization", [](const Call& c) { return skip_norm(c, true); }, "epsilon",
       kPlain},
      {"SimplifiedLayerNormalization", simplified_norm, "axis epsilon stash_type", kPlain},
  };
}

}  // namespace ingot::onnx
