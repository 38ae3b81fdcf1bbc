// Attention and rotary embeddings, spelled out in products.
#include "onnx/checks.h"
#include "onnx/iterate.h"
#include "onnx/operators/heads.h"

namespace ingot::onnx {
namespace {

/// As [batch, heads, sequence, features], from that or from [batch, sequence, heads * features].
Var split_heads(const Call& c, Var x, std::string_view attribute) {
  if (x.rank() == 4) return x;
  if (x.rank() != 3) fail("expected an input of rank 3 or 4, found {}", to_string(x.shape()));
  return to_heads(x, c.integer(attribute));
}

Var merge_heads(Var x, int rank) { return rank == 4 ? x : from_heads(x); }

/// The product by heads, where a group of `a`'s heads shares each of `b`'s. The broadcast is read in place.
Var matmul_by_groups(Var a, Var b) {
  const Expr heads = a.extent(1), shared = b.extent(1), group = heads / shared;
  if (heads == shared) return matmul(a, b);
  const Var groups = regroup(conform(a, 1, shared * group, "the heads"), 1, 1, {shared, group});
  // One query of each head in a group makes the rows of one matrix.
  if (a.extent(2) == 1) return regroup(matmul(squeeze(groups, {3}), b), 1, 2, {heads, 1});
  return regroup(matmul(groups, unsqueeze(b, 2)), 1, 2, {heads});
}

/// What masks add to the scores, if there are any.
std::optional<Var> attention_bias(const Call& c, Var scores, const Expr& past) {
  const Expr queries = scores.extent(2), keys = scores.extent(3);
  std::optional<Var> bias;
  const auto allow = [&](Var allowed) { bias = select(allowed, bias.value_or(Operand(0).like(scores)), -kInfinity); };
  if (c.has(3)) {
    if (c[3].dtype() == DType::Bool) {
      allow(c[3]);
    } else {
      bias = cast(c[3], scores.dtype());
    }
    bias = pad(*bias, -1, 0, keys - bias->extent(-1), -kInfinity);
  }
  const Var key = iota(c.builder, keys);
  Var query = iota(c.builder, queries, 1) + past;
  if (c.has(6)) {
    const Var valid = along(c[6], 0, scores);
    query = query + valid - queries;
    allow(key < valid);
  }
  if (c.flag("is_causal")) allow(key <= query);
  if (const int64_t left = c.integer("left_window_size", -1); left >= 0) allow(query - key <= left);
  if (const int64_t right = c.integer("right_window_size", -1); right >= 0) allow(key - query <= right);
  return bias;
}

Vars attention(const Call& c) {
  const Var q = split_heads(c, c[0], "q_num_heads");
  Var k = split_heads(c, c[1], "kv_num_heads"), v = split_heads(c, c[2], "kv_num_heads");
  const Expr past = c.has(4) ? c[4].extent(2) : 0;
  if (c.has(4)) k = concat({c[4], k}, 2), v = concat({c[5], v}, 2);
  const DType wide = compute_type(q.dtype());
  const Var features = Operand(q.extent(3)).like(cast(Operand(0).like(q), wide));
  const auto* scale = c.find<double>("scale");
  const Var factor = scale ? Operand(*scale).like(features) : 1 / map(Fn::Sqrt, {features});

  Vars stages{matmul_by_groups(cast(q, wide), cast(move_axis(k, 3, 2), wide)) * factor};
  const double cap = c.real("softcap", 0);
  stages.push_back(cap > 0 ? map(Fn::Tanh, {stages.back() / cap}) * cap : stages.back());
  const auto bias = attention_bias(c, stages.back(), past);
  stages.push_back(bias ? stages.back() + *bias : stages.back());
  const Var weights = softmax(stages.back(), {3});
  // A query that may see no key gives zeros. Causality and a window to the right always leave it the first key.
  const bool may_see_none = c.has(3) || c.has(6) || c.integer("left_window_size", -1) >= 0;
  stages.push_back(may_see_none ? select(equal(*bias, -kInfinity), 0, weights) : weights);

  const Var y = cast(matmul_by_groups(cast(stages.back(), v.dtype()), v), q.dtype());
  const Var shown = stages[to_axis(c.integer("qk_matmul_output_mode", 0), 4)];
  return {merge_heads(y, c[0].rank()), k, v, cast(shown, q.dtype())};
}

Vars linear_attention(const Call& c) {
  const std::string_view rule = c.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const bool decays = rule.starts_with("gated"), corrects = rule.ends_with("delta");
  const int64_t queries = c.integer("q_num_heads"), keys = c.integer("kv_num_heads");
  const int64_t heads = c.integer("v_num_heads", 0) == 0 ? keys : c.integer("v_num_heads");
  const int64_t most = std::max(queries, heads);
  if (std::min({queries, keys, heads}) < 1 || heads % keys != 0 || most % queries != 0 || most % heads != 0) {
    fail("expected numbers of heads that divide each other, found {}, {} and {}", queries, keys, heads);
  }
  // As [tokens, batch, `wanted` heads, 1, features].
  const auto by_token = [&](size_t input, const Expr& own, int64_t wanted) {
    if (c[input].rank() != 3) fail("expected rank 3 for input {}, found {}", input, to_string(c[input].shape()));
    const Var x = regroup(cast(c[input], DType::F32), 2, 1, {own, 1, c[input].extent(2) / own});
    return repeat(move_axis(x, 1, 0), 2, wanted / own);
  };
  const Var q = by_token(0, queries, most), k = by_token(1, keys, heads), v = by_token(2, heads, heads);
  const Vars scanned{q, k, v, decays ? map(Fn::Exp, {by_token(4, heads, heads)}) : k,
                     corrects ? by_token(5, c[5].extent(-1), heads) : k};
  const Shape shape{v.extent(1), heads, k.extent(4), v.extent(4)};
  const Var first = broadcast(c.has(3) ? cast(c[3], DType::F32) : Operand(0).like(v), shape);
  Vars results = iterate_over(c, scanned, {first}, c.wants(2) ? 2 : 1, [&](const Vars& token, const Vars& state) {
    const Var faded = decays ? state[0] * move_axis(token[3], 3, 2) : state[0];
    const Var news = corrects ? token[4] * (token[2] - matmul(token[1], faded)) : token[2];
    const Var next = faded + move_axis(token[1], 3, 2) * news;
    return Vars{next, matmul(regroup(token[0], 1, 2, {heads, most / heads}), next), next};
  });
  const double scale = c.real("scale", 0);
  const Var factor = scale == 0 ? 1 / map(Fn::Sqrt, {Operand(k.extent(4)).like(k)}) : Operand(scale).like(k);
  const DType kept = c[c.has(3) ? 3 : 0].dtype();
  Vars outputs{cast(regroup(move_axis(results[1], 0, 1), 2, 3, {v.extent(4) * most}) * factor, c[0].dtype()),
               cast(results[0], kept)};
  if (c.wants(2)) outputs.push_back(cast(move_axis(results[2], 0, 1), kept));
  return outputs;
}

Var rotary_embedding(const Call& c) {
  const Var x = split_heads(c, c[0], "num_heads");
  const int64_t given = c.integer("rotary_embedding_dim", 0);
  const Expr turned = given > 0 ? given : x.extent(3), half = turned / 2;
  const auto table = [&](Var cache) {
    if (c.has(3)) cache = take(cache, 0, wrap_indices(c[3], cache.extent(0)));
    return unsqueeze(conform(cache, -1, half, "the angles"), 1);
  };
  const Var cos = table(c[1]), sin = table(c[2]);
  const bool interleaved = c.flag("interleaved");
  const Var a = slice(x, 3, 0, half, interleaved ? 2 : 1);
  const Var b = interleaved ? slice(x, 3, 1, half, 2) : slice(x, 3, half, half);
  if (!interleaved && 2 * half == x.extent(3)) {
    // As exporters spell it, which a product's epilogue takes in.
    const auto twice = [](Var table) {
      Shape shape = unsqueeze(table, 3).shape();
      shape[3] = 2;
      return regroup(broadcast(unsqueeze(table, 3), shape), 3, 2, {2 * shape[4]});
    };
    return merge_heads(x * twice(cos) + concat({-b, a}, 3) * twice(sin), c[0].rank());
  }
  const int pair = interleaved ? 4 : 3;
  const Var pairs = concat({unsqueeze(a * cos - b * sin, pair), unsqueeze(a * sin + b * cos, pair)}, pair);
  return merge_heads(concat({regroup(pairs, 3, 2, {turned}), slice(x, 3, turned, x.extent(3) - turned)}, 3),
                     c[0].rank());
}

}  // namespace

Operators attention_operators() {
  return {
      // The softmax is always at least fp32.
      {"Attention", attention,
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
       "softmax_precision"},
      {"LinearAttention", linear_attention, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
       Operator::kPlain, "One token at a time"},
      {"RotaryEmbedding", rotary_embedding, "interleaved num_heads rotary_embedding_dim", Operator::kWide},
  };
}

}  // namespace ingot::onnx
