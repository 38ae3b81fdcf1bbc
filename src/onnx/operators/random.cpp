// Random numbers from a counter: each is a hash of the seed, the run, the node, the iterations around it and its own
// position. So they fuse like any arithmetic, and do not depend on the device or on its threads.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "onnx/call.h"

namespace ingot::onnx {
namespace {

Var word(Builder& builder, uint64_t bits) {
  return {&builder, builder.scalar(DType::U64, std::bit_cast<int64_t>(bits))};
}

/// SplitMix64: the number at a position of the sequence that starts at `key`.
Var hashed(Var key, Var position) {
  const auto times = [](Var x, uint64_t factor) { return x * word(*x.builder, factor); };
  const auto folded = [](Var x, int shift) { return map(Fn::Xor, {x, map(Fn::ShiftRight, {x, shift})}); };
  const Var state = key + times(cast(position, DType::U64) + 1, 0x9E3779B97F4A7C15);
  return folded(times(folded(times(folded(state, 30), 0xBF58476D1CE4E5B9), 27), 0x94D049BB133111EB), 31);
}

/// The indices of the loops that have opened and not closed. Each is the first value that its loop carries.
Vars iterations_around(Builder& builder) {
  Vars indices;
  const std::vector<Node>& nodes = builder.graph().nodes;
  for (size_t n = 0; n < nodes.size(); ++n) {
    if (std::holds_alternative<op::Loop>(nodes[n].op)) indices.push_back({&builder, nodes[n + 1].result});
    if (std::holds_alternative<op::Repeat>(nodes[n].op)) indices.pop_back();
  }
  return indices;
}

/// 64 random bits for each element. A node's own seed takes the place of the context's.
Var random_bits(const Call& c, const Shape& shape, std::optional<uint64_t> seed) {
  Builder& builder = c.builder;
  const auto is_draw = [](const Node& node) { return std::holds_alternative<op::Draw>(node.op); };
  const auto earlier = std::ranges::count_if(builder.graph().nodes, is_draw);
  const Var draw = cast(Var{&builder, builder.add(op::Draw{})}, DType::U64);
  const auto part = [&](int k) { return reshape(slice(draw, 0, k, 1), {}); };
  Var key = seed ? hashed(word(builder, *seed), word(builder, 0)) : hashed(part(0), word(builder, earlier));
  key = hashed(key, part(1));
  for (const Var index : iterations_around(builder)) key = hashed(key, index);
  // A node with a seed that is lowered again, as in an unrolled loop, must not repeat itself.
  const auto is_same_node = [&](const Node& node) {
    return is_draw(node) && node.origins.names() == builder.origins().names();
  };
  if (seed) key = hashed(key, word(builder, std::ranges::count_if(builder.graph().nodes, is_same_node)));
  return reshape(hashed(key, iota(builder, product(shape))), shape);
}

Var random_bits(const Call& c, const Shape& shape) {
  const auto* seed = c.find<double>("seed");
  return random_bits(c, shape, seed ? std::optional(std::bit_cast<uint64_t>(*seed)) : std::nullopt);
}

/// From 0 to just under 1, of `digits` bits from `first` on.
Var fraction(Var bits, int first, int digits, DType dtype) {
  const Var whole = map(Fn::And, {map(Fn::ShiftRight, {bits, first}), (int64_t{1} << digits) - 1});
  return cast(cast(whole, DType::I64), dtype) * std::ldexp(1.0, -digits);
}

/// With no more digits than `dtype` has, so that none rounds up to 1.
Var unit_uniform(Var bits, DType dtype) {
  const int digits = dtype == DType::F64 ? 53 : dtype == DType::F16 ? 11 : dtype == DType::BF16 ? 8 : 24;
  return fraction(bits, 0, digits, compute_type(dtype));
}

DType result_type(const Call& c, DType otherwise) {
  const auto* dtype = c.find<int64_t>("dtype");
  return dtype ? to_dtype(*dtype) : otherwise;
}

DType drawn_float_type(const Call& c, DType otherwise) {
  const DType dtype = result_type(c, otherwise);
  if (!is_float(dtype)) fail("expected a floating type to draw, found {}", name_of(dtype));
  return dtype;
}

Var uniform(const Call& c, const Shape& shape, DType like) {
  const DType dtype = drawn_float_type(c, like);
  const double low = c.real("low", 0), high = c.real("high", 1);
  return cast(unit_uniform(random_bits(c, shape), dtype) * (high - low) + low, dtype);
}

/// By Box and Muller's transform.
Var normal(const Call& c, const Shape& shape, DType like) {
  const DType dtype = drawn_float_type(c, like), wide = compute_type(dtype);
  const int digits = wide == DType::F64 ? 32 : 24;
  const Var bits = random_bits(c, shape);
  const Var radius = map(Fn::Sqrt, {map(Fn::Log, {1 - fraction(bits, 0, digits, wide)}) * -2});
  const Var phase = map(Fn::Cos, {fraction(bits, 32, digits, wide) * (2 * std::numbers::pi)});
  return cast(radius * phase * c.real("scale", 1) + c.real("mean", 0), dtype);
}

Shape shape_attribute(const Call& c) {
  const Dims dims = c.integers("shape");
  if (std::ranges::any_of(dims, [](int64_t extent) { return extent < 0; }))
    fail("expected a shape without negative extents, found {}", to_string(dims));
  return to_shape(dims);
}

Var bernoulli(const Call& c) {
  const DType wide = compute_type(c[0].dtype());
  return cast(unit_uniform(random_bits(c, c[0].shape()), wide) < cast(c[0], wide), result_type(c, c[0].dtype()));
}

/// Each sample is the number of classes whose cumulative weight lies below a uniform share of the total.
Var multinomial(const Call& c) {
  if (c[0].rank() != 2) fail("expected logits of shape [batch, classes], found {}", to_string(c[0].shape()));
  const Var logits = cast(c[0], DType::F64);
  const Var totals = scan(Fn::Add, map(Fn::Exp, {logits - reduce(Fn::Max, logits, {1})}), 1);
  const Var shares = unit_uniform(random_bits(c, {logits.extent(0), c.positive("sample_size", 1)}), DType::F64);
  const Var limits = unsqueeze(shares * reduce(Fn::Max, totals, {1}), 2);
  const Var classes = squeeze(reduce(Fn::Add, cast(unsqueeze(totals, 1) <= limits, DType::I64), {2}), {2});
  return cast(classes, result_type(c, DType::I32));
}

Vars dropout(const Call& c) {
  const Var x = c[0];
  const std::optional<Var> ratio = c.has(1) ? std::optional(c.scalar(1)) : std::nullopt;
  if (!c.has(2) || integers_of(c.scalar(2), "the training mode")[0] == 0) {
    const Var kept{&c.builder, c.builder.scalar(c.opset < 10 ? x.dtype() : DType::Bool, int64_t{1})};
    return {x, broadcast(kept, x.shape())};
  }
  const auto* seed = c.find<int64_t>("seed");
  const Var bits = random_bits(c, x.shape(), seed ? std::optional<uint64_t>(*seed) : std::nullopt);
  const Var wide = cast(x, compute_type(x.dtype())),
            dropped = ratio ? cast(*ratio, wide.dtype()) : Operand(0.5).like(wide);
  const Var kept = dropped <= unit_uniform(bits, wide.dtype());
  return {cast(select(kept, wide / (1 - dropped), 0), x.dtype()), kept};
}

}  // namespace

Operators random_operators() {
  return {
      {"Bernoulli", bernoulli, "dtype seed"},
      {"Dropout", dropout, "ratio seed"},
      {"Multinomial", multinomial, "dtype sample_size seed"},
      {"RandomNormal", [](const Call& c) { return normal(c, shape_attribute(c), DType::F32); },
       "dtype mean scale seed shape"},
      {"RandomNormalLike", [](const Call& c) { return normal(c, c[0].shape(), c[0].dtype()); },
       "dtype mean scale seed"},
      {"RandomUniform", [](const Call& c) { return uniform(c, shape_attribute(c), DType::F32); },
       "dtype high low seed shape"},
      {"RandomUniformLike", [](const Call& c) { return uniform(c, c[0].shape(), c[0].dtype()); },
       "dtype high low seed"},
  };
}

}  // namespace ingot::onnx
