// ONNX Runtime's attention and rotary embedding, as the standard's operators. Heads are [batch, heads, tokens,
// features].
#include "onnx/call.h"
#include "onnx/checks.h"
#include "onnx/operators/heads.h"

namespace ingot::onnx {
namespace {

Var of_rank(Var x, int rank, std::string_view what) {
  if (x.rank() != rank) fail("expected rank {} for {}, found {}", rank, what, to_string(x.shape()));
  return x;
}

Var split_heads(Var x, const Expr& heads) {
  const Expr width = of_rank(x, 3, "the tokens").extent(2) / heads;
  return to_heads(conform(x, 2, heads * width, "the heads' features"), heads);
}

/// Cuts the last axis into parts of these widths.
Vars split_features(Var x, const Shape& widths) {
  x = conform(x, -1, widths[0] + widths[1] + widths[2], "the queries, keys and values");
  return {slice(x, -1, 0, widths[0]), slice(x, -1, widths[0], widths[1]),
          slice(x, -1, widths[0] + widths[1], widths[2])};
}

/// The standard operator's results. A scale of 0 stands for the usual one.
Vars attend(const Call& c, Call::Inputs inputs, Attributes attributes) {
  if (c.real("scale", 0) != 0) attributes["scale"] = c.real("scale");
  return c.apply("Attention", std::move(inputs), std::move(attributes));
}

/// Which keys count, as [batch, 1, 1 or queries, keys]. A vector holds each row's end, and may go on to their starts.
Var kept_keys(Var mask, const Expr& batch, const Expr& keys) {
  if (mask.rank() == 2 || mask.rank() == 3) {
    if (mask.extent(-1) != 1) mask = conform(mask, -1, keys, "the mask's keys");
    Shape shape = mask.shape();
    shape.back() = keys;
    return unsqueeze(broadcast(0 < mask, shape), 1, 4 - mask.rank());
  }
  if (mask.rank() != 1)
    fail(ErrorKind::Unsupported, "expected a mask of rank 1 to 3, found {}", to_string(mask.shape()));
  const bool has_starts = mask.extent(0) == 2 * batch;
  if (!has_starts && mask.extent(0) != 3 * batch + 2) mask = conform(mask, 0, batch, "the rows' lengths");
  const auto bounds = [&](const Expr& at) { return unsqueeze(cast(slice(mask, 0, at, batch), DType::I64), 1, 3); };
  const Var key = iota(*mask.builder, keys);
  return has_starts ? (key < bounds(0)) & (bounds(batch) <= key) : key < bounds(0);
}

/// What Attention and MultiHeadAttention share. Gives the result, and the keys and values with their past.
Vars masked_attention(const Call& c, const Vars& qkv, const Vars& past, std::optional<Var> mask,
                      std::optional<Var> bias) {
  const Var q = qkv[0];
  const Expr keys = qkv[1].extent(2) + (past.empty() ? 0 : of_rank(past[0], 4, "the past").extent(2));
  if (bias) bias = cast(conform(of_rank(*bias, 4, "the attention bias"), 3, keys, "the bias's keys"), DType::F32);
  if (mask) {
    const Var zero{&c.builder, c.builder.scalar(DType::F32, 0.0)};
    const Var hidden = select(kept_keys(*mask, q.extent(0), keys), zero, c.real("mask_filter_value", -10000));
    bias = bias ? *bias + hidden : hidden;
  }
  // One query sees all the keys. With more, ONNX Runtime's devices disagree on where other counts of keys align.
  const bool is_causal = c.flag("unidirectional") && q.extent(2) != 1;
  if (is_causal) c.builder.require_equal(q.extent(2), qkv[1].extent(2), "expected a new key for each causal query");
  Call::Inputs inputs{q, qkv[1], qkv[2], bias};
  inputs.insert(inputs.end(), past.begin(), past.end());
  const Vars results = attend(c, inputs, {{"is_causal", int64_t{is_causal}}});
  return {from_heads(results[0]), results[1], results[2]};
}

/// `past` and the second result stack the keys on the values.
Vars packed_attention(const Call& c, Var projected, std::optional<Var> mask, std::optional<Var> past,
                      std::optional<Var> bias) {
  c.refuse("do_rotary");
  c.refuse("past_present_share_buffer");
  Shape widths = to_shape(c.integers("qkv_hidden_sizes", Dims{}));
  if (widths.empty()) widths.assign(3, projected.extent(-1) / 3);
  if (widths.size() != 3) fail("expected 3 values for 'qkv_hidden_sizes', found {}", to_string(widths));
  Vars qkv = split_features(projected, widths), earlier;
  for (Var& part : qkv) part = split_heads(part, c.positive("num_heads"));
  for (int k = 0; past && k < 2; ++k) earlier.push_back(squeeze(slice(conform(*past, 0, 2, "the past"), 0, k, 1), {0}));
  const Vars results = masked_attention(c, qkv, earlier, mask, bias);
  if (!c.wants(1)) return {results[0]};
  return {results[0], concat({unsqueeze(results[1], 0), unsqueeze(results[2], 0)}, 0)};
}

Vars projected_attention(const Call& c) {
  const Var projected = matmul(c[0], of_rank(c[1], 2, "the weights"));
  return packed_attention(c, c.has(2) ? projected + along(c[2], -1, projected) : projected, c.given(3), c.given(4),
                          c.given(5));
}

Vars quantized_attention(const Call& c) {
  const Var sums =
      c.apply("com.microsoft::MatMulIntegerToFloat", {c[0], c[1], c[3], c[4], c.given(6), c.given(7), c[2]})[0];
  return packed_attention(c, sums, c.given(5), c.given(8), std::nullopt);
}

Vars multi_head_attention(const Call& c) {
  const int64_t heads = c.positive("num_heads");
  // Packed inputs are [batch, tokens, heads, 2 or 3, features].
  Vars qkv;
  for (size_t input = 0; input < 3; ++input) {
    if (!c.has(input)) continue;
    const Var x = c[input];
    for (int k = 0; x.rank() == 5 && k < constant_of(x.extent(3), "the packed parts"); ++k)
      qkv.push_back(move_axis(squeeze(slice(x, 3, k, 1), {3}), 2, 1));
    if (x.rank() != 5) qkv.push_back(x.rank() == 4 && input > 0 ? x : split_heads(x, heads));
  }
  if (qkv.size() != 3) fail("expected queries, keys and values, found {} of them", qkv.size());
  if (c.has(3)) {
    const auto width = [&](int k) { return heads * qkv[k].extent(3); };
    const Vars biases = split_features(of_rank(c[3], 1, "the bias"), {width(0), width(1), width(2)});
    // Keys and values that come in heads are an earlier run's, and have had theirs.
    const int biased = c.has(1) && c[1].rank() == 4 ? 1 : 3;
    for (int k = 0; k < biased; ++k) qkv[k] = split_heads(from_heads(qkv[k]) + biases[k], heads);
  }
  return masked_attention(c, qkv, c.has(6) || c.has(7) ? Vars{c[6], c[7]} : Vars{}, c.given(4), c.given(5));
}

/// Turns the first `width` features of each head, by the rows of the tables at `positions` [batch or 1, tokens].
Var rotated(const Call& c, Var x, Var positions, size_t tables, const Expr& width, bool is_interleaved) {
  const Var cos = of_rank(c[tables], 2, "the cosines");
  positions = checked_positions(of_rank(positions, 2, "the positions"), cos.extent(0));
  return c.apply("RotaryEmbedding", {x, cos, c[tables + 1], positions},
                 {{"interleaved", int64_t{is_interleaved}},
                  {"rotary_embedding_dim", constant_of(width, "the number of rotated features")}})[0];
}

Var rotate_at_positions(const Call& c) {
  const int64_t given = c.integer("rotary_embedding_dim", 0);
  const Expr width = given > 0 ? given : 2 * c[2].extent(-1);
  if (width.range().lo < 1) fail("expected tables with columns, found {}", to_string(c[2].shape()));
  const bool has_count = given > 0 || c.integer("num_heads", 0) != 0;
  Var x = c[0].rank() == 4 ? c[0] : split_heads(c[0], has_count ? c.positive("num_heads") : c[0].extent(-1) / width);
  if (given <= 0) x = conform(x, 3, width, "a head, given the tables");
  // A single number is the first token's position.
  const Var positions =
      c[1].rank() == 2 ? c[1] : unsqueeze(cast(c.scalar(1), DType::I64) + iota(c.builder, x.extent(2)), 0);
  const Var y = rotated(c, x, positions, 2, width, c.flag("interleaved"));
  return c[0].rank() == 4 ? y : from_heads(y);
}

/// A cache of `room` tokens: each row's `earlier` ones from the past, then the new ones, then zeros.
Var extended_cache(std::optional<Var> past, Var news, Var earlier, const Expr& room) {
  const Expr count = news.extent(2);
  if (!past) return pad(news, 2, 0, room - count, 0);
  const Var place = iota(*news.builder, room, 1) - earlier;
  const Var moved = take_along(news, 2, broadcast(place, {news.extent(0), news.extent(1), room, news.extent(3)}));
  return select(place < 0, pad(*past, 2, 0, room - past->extent(2), 0), select(place < count, moved, 0));
}

Vars grouped_heads(const Call& c) {
  const int64_t heads = c.positive("num_heads"), shared = c.positive("kv_num_heads");
  const Expr width = c[0].extent(-1) / (heads + 2 * shared);
  Vars qkv = c.has(1) || c.has(2) ? Vars{c[0], c[1], c[2]}
                                  : split_features(c[0], {heads * width, shared * width, shared * width});
  for (int k = 0; k < 3; ++k) qkv[k] = split_heads(qkv[k], k == 0 ? heads : shared);
  for (int k = 1; k < 3; ++k) qkv[k] = conform(qkv[k], 2, qkv[0].extent(2), "the new keys and values");
  for (size_t k = 0; k < 2 && (c.has(14) || c.has(15)); ++k) {
    const double epsilon = c.real(k == 0 ? "q_norm_epsilon" : "k_norm_epsilon", c.real("qk_norm_epsilon", 1e-6));
    qkv[k] = c.apply("RMSNormalization", {qkv[k], c[14 + k]}, {{"epsilon", epsilon}})[0];
  }
  return qkv;
}

/// Each row has its own length, so the past is not always the whole of its buffer, as the standard's is.
Vars group_query_attention(const Call& c) {
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) c.choice(name, {"NONE"});
  for (const std::string_view name : {"qk_output", "sliding_window_cache"}) c.refuse(name);
  Vars qkv = grouped_heads(c);
  const Expr batch = qkv[0].extent(0), heads = qkv[0].extent(1), queries = qkv[0].extent(2);
  Expr total = extents_of(c.scalar(6), "the total sequence length")[0];
  const Expr kept = c.has(3) ? of_rank(c[3], 4, "the past").extent(2) : 0;
  const bool appends = c.builder.graph().assumes_full_rows && c.has(3) && c.has(4);
  if (appends) {
    c.builder.require_equal(total, kept + queries, "expected a total sequence length of the past and the new tokens");
    total = kept + queries;
  }
  const Expr room = max(total, kept);
  c.builder.require(total - queries, "expected a total sequence length of at least the new tokens");
  const Var ends = reshape(c[5], {batch, 1, 1, 1});
  const Var lengths =
      appends ? checked_append(cast(ends, DType::I64) + (1 - total)) + total : checked_positions(ends, total) + 1;
  // A first prompt may be padded on the right, and so be longer than its row.
  const Var earlier = appends ? lengths - queries : checked_positions(maximum(lengths - queries, 0), kept + 1);
  const Var query = earlier + iota(c.builder, queries, 1);
  const bool has_tables = c.has(7) && c.has(8);
  const Var positions = c.has(9) ? c[9] : reshape(query, {batch, queries});
  if (c.flag("do_rotary") && !has_tables) fail("expected tables of cosines and sines for 'do_rotary', found none");
  for (int k = 0; k < 2 && c.flag("do_rotary"); ++k)
    qkv[k] = rotated(c, qkv[k], positions, 7, 2 * c[7].extent(-1), c.flag("rotary_interleaved"));
  const Var keys = appends ? concat({c[3], qkv[1]}, 2) : extended_cache(c.given(3), qkv[1], earlier, room);
  const Var values = appends ? concat({c[4], qkv[2]}, 2) : extended_cache(c.given(4), qkv[2], earlier, room);

  const Var key = iota(c.builder, total), zero{&c.builder, c.builder.scalar(DType::F32, 0.0)};
  Var allowed = key < lengths;
  if (c.flag("causal", true)) allowed = allowed & (key <= query);
  if (const int64_t window = c.integer("local_window_size", -1); window >= 0)
    allowed = allowed & (query - key < window);
  Var bias =
      select(allowed, c.has(10) ? cast(conform(c[10], -1, total, "the bias's keys"), DType::F32) : zero, -kInfinity);
  Vars seen{slice(keys, 2, 0, total), slice(values, 2, 0, total)};
  // A sink is one more key, whose value is zero.
  if (c.has(11) || c.integer("smooth_softmax", -1) == 1) {
    const Var sink = c.has(11) ? unsqueeze(cast(of_rank(c[11], 1, "the sinks"), DType::F32), 1, 2) : zero;
    bias = concat({broadcast(bias, {batch, heads, queries, total}), broadcast(sink, {batch, heads, queries, 1})}, 3);
    for (Var& part : seen) part = pad(part, 2, 0, 1, 0);
  }
  const Var y = attend(c, {qkv[0], seen[0], seen[1], bias}, {{"softcap", c.real("softcap", 0)}})[0];
  return {from_heads(y), keys, values};
}

}  // namespace

Operators onnx_runtime_attention_operators() {
  constexpr int kPlain = Operator::kOnnxRuntime;
  constexpr std::string_view kPacked = "No `do_rotary`, shared buffer or mask of rank 4";
  return {
      {"com.microsoft::Attention", projected_attention,
       "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale "
       "unidirectional",
       kPlain, kPacked},
      {"com.microsoft::GroupQueryAttention", group_query_attention,
       "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size num_heads "
       "q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache smooth_softmax softcap "
       "v_quant_type",
       kPlain, "No quantized or windowed cache, `query_seqlens` or `qk_output`"},
      {"com.microsoft::MultiHeadAttention", multi_head_attention, "mask_filter_value num_heads scale unidirectional",
       kPlain, "No shared buffer, `cache_indirection` or output `qk`"},
      {"com.microsoft::QAttention", quantized_attention,
       "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional", kPlain, kPacked},
      {"com.microsoft::RotaryEmbedding", rotate_at_positions,
       "interleaved is_packed_batching num_heads rotary_embedding_dim scale", kPlain,
       "`scale` has no effect, as in ONNX Runtime"},
  };
}

}  // namespace ingot::onnx
