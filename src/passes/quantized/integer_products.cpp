// MatMulInteger, ConvInteger and the QLinear operators arrive as int32 products of codes less their zero points, which
// only plain loops take. With constant weights they become products of the codes themselves on 8-bit kernels, and the
// zero points move behind them. Others become float products.
//
// Either way the sums pass through float32, which is exact below 2^24. Where bounds cannot show that, the product
// changes only if the model turns its sums into floats anyway.
#include "base/lazy/recipes.h"
#include "graph/intervals.h"
#include "passes/quantized/values.h"

namespace ingot::passes {
namespace {

constexpr double kExactSums = 1 << 24;

bool is_integer_product(const Graph& graph, const Node& node) {
  return is<op::Conv, op::Matmul>(node) && graph.type(node.result).dtype == DType::I32;
}

double reach_of(const Graph& graph, ValueId value) {
  const Interval interval = interval_of(graph, value);
  return std::max(-interval.lo, interval.hi);
}

std::optional<DType> levels_holding(Interval interval) {
  for (const DType levels : {DType::U8, DType::I8}) {
    if (interval.lo >= lowest_level(levels) && interval.hi <= highest_level(levels)) return levels;
  }
  return std::nullopt;
}

/// A left operand: `codes` less `zero`, and then moved.
struct Codes {
  ValueId codes = 0;
  DType levels = DType::U8;
  std::optional<ValueId> zero;  // of one element
  std::vector<const Node*> moves;
};

std::optional<Codes> find_codes(const Graph& graph, ValueId operand) {
  Codes found{operand};
  for (; is_reindexing(graph.producer(found.codes).op); found.codes = found.moves.front()->inputs[0])
    found.moves.insert(found.moves.begin(), &graph.producer(found.codes));
  if (const auto* map = graph.made_by<op::Map>(found.codes); map && map->fn == Fn::Sub) {
    const Node& difference = graph.producer(found.codes);
    ValueId zero = difference.inputs[1];
    while (is_reindexing(graph.producer(zero).op)) zero = graph.producer(zero).inputs[0];
    if (product(graph.type(zero).shape) != 1) return std::nullopt;
    found.codes = difference.inputs[0];
    found.zero = zero;
  }
  Interval interval = interval_of(graph, found.codes);
  if (found.zero) {
    const Interval zero = interval_of(graph, *found.zero);
    interval = {std::min(interval.lo, zero.lo), std::max(interval.hi, zero.hi)};
  }
  const std::optional<DType> levels = levels_holding(interval);
  if (!levels) return std::nullopt;
  found.levels = *levels;
  // Casts among integers that hold the codes change nothing, and nor does one of a float that was just rounded.
  while (graph.made_by<op::Cast>(found.codes)) {
    const ValueId source = graph.producer(found.codes).inputs[0];
    const auto* map = graph.made_by<op::Map>(source);
    const bool is_whole = !is_float(graph.type(source).dtype) || (map && levels_of(map->fn) == levels);
    const Interval before = interval_of(graph, source);
    if (!is_whole || before.lo < lowest_level(*levels) || before.hi > highest_level(*levels)) break;
    found.codes = source;
  }
  return found;
}

class IntegerProducts {
 public:
  IntegerProducts(const Graph& graph, bool has_kernels)
      : graph_(graph),
        has_kernels_(has_kernels),
        rewriter_(graph, Builder::Folding::Off),
        ends_as_float_(graph.values.size(), true),
        floats_(graph.values.size()) {
    for (const Port& output : graph.outputs) ends_as_float_[output.value] = false;
    for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
      if (makes_float(*node) || (is_reindexing(node->op) && ends_as_float_[node->result])) continue;
      for (const ValueId v : node->inputs) ends_as_float_[v] = false;
    }
  }

  Graph run() && {
    for (const Node& node : graph_.nodes) {
      Builder& builder = rewriter_.builder(node.origins);
      std::optional<ValueId>& own = floats_[node.result];
      const bool reads_sums = !node.inputs.empty() && floats_[node.inputs[0]];
      const ValueId operand = reads_sums ? floats_[node.inputs[0]].value_or(0) : 0;
      if (is_integer_product(graph_, node)) own = multiply(builder, node);
      if (reads_sums && is_reindexing(node.op)) own = builder.add(node.op, {operand});
      if (own) {
        rewriter_.replace(node, builder.add(op::Cast{DType::I32}, {*own}));
      } else if (reads_sums && makes_float(node)) {
        rewriter_.copy(node, {operand});
      } else {
        rewriter_.copy(node);
      }
    }
    return rewriter_.finish();
  }

 private:
  bool makes_float(const Node& node) const {
    return is<op::Cast>(node) && compute_type(graph_.type(node.result).dtype) == DType::F32;
  }

  std::optional<ValueId> multiply(Builder& builder, const Node& node) {
    const auto* conv = std::get_if<op::Conv>(&node.op);
    const auto* constant = graph_.made_by<op::Constant>(node.inputs[1]);
    const double left = reach_of(graph_, node.inputs[0]);
    if (left > UINT8_MAX || (conv && conv->transposed)) return std::nullopt;
    std::optional<IntegerWeights> weights;
    if (constant && constant->value.count() > 0 && (conv || constant->value.dims().size() == 2))
      weights = shift_into_int8(node.op, constant->value);
    const double right = weights ? weights->largest : reach_of(graph_, node.inputs[1]);
    const Shape& shape = graph_.type(node.inputs[1]).shape;
    const Expr terms = conv ? product(std::span(shape).subspan(1)) : shape.end()[-2];
    const double bound = UINT8_MAX * (weights ? weights->weight : right * static_cast<double>(terms.range().hi));
    if (right > UINT8_MAX || (bound >= kExactSums && !ends_as_float_[node.result])) return std::nullopt;

    if (has_kernels_ && weights && weights->fits && suits_quantized(graph_, node)) {
      if (const auto codes = find_codes(graph_, node.inputs[0])) return multiply_codes(builder, node, *codes, *weights);
    }
    // Float kernels may transform a dense convolution, as Winograd's does, and so round its sums.
    if (conv && shape[1] != 1 && !ends_as_float_[node.result]) return std::nullopt;
    const auto as_float = [&](ValueId v) {
      const auto* known = graph_.made_by<op::Constant>(v);
      return known ? builder.constant(lazy::converted(known->value, DType::F32))
                   : builder.add(op::Cast{DType::F32}, {rewriter_[v]});
    };
    const ValueId sums = builder.add(node.op, {as_float(node.inputs[0]), as_float(node.inputs[1])});
    return conv ? builder.add(op::Map{Fn::Round}, {sums}) : sums;
  }

  /// The sum of (x - zero) (w + shift) is that of x w, less zero times that of w, plus shift times that of x - zero.
  ValueId multiply_codes(Builder& builder, const Node& node, const Codes& x, const IntegerWeights& weights) {
    ValueId codes = quantized_codes(builder, x);
    for (const Node* move : x.moves) codes = add_quantized(builder, move->op, {codes}, x.levels);
    std::optional<ValueId> zero;
    if (x.zero) zero = builder.add(op::Cast{DType::F32}, {builder.add(op::Reshape{}, {rewriter_[*x.zero]})});
    Op op = node.op;
    auto* const conv = std::get_if<op::Conv>(&op);
    if (conv && zero) codes = pad_with_zero_point(builder, *conv, codes, *zero);

    ValueId sums = builder.add(op, {codes, add_quantized(builder, op::Constant{weights.quantized}, {}, DType::I8)});
    const int axis = conv ? 1 : builder.type(sums).rank() - 1;
    const auto add_by_channel = [&](Fn fn, ValueId value, const std::vector<double>& factors) {
      const ValueId spread = builder.broadcast(value, builder.shape(sums));
      sums = builder.add(op::Map{fn}, {sums, with_channels(builder, Fn::Mul, spread, axis, factors)});
    };
    if (zero) add_by_channel(Fn::Sub, *zero, channel_sums(op, weights.quantized));
    if (weights.shifts.empty()) return sums;
    ValueId totals = builder.add(op::Reduce{Fn::Add, {axis}}, {zero ? builder.map(Fn::Sub, {codes, *zero}) : codes});
    if (conv) {
      op::Window window{Fn::Add, std::vector<WindowAxis>(2)};
      window.axes.insert(window.axes.end(), conv->axes.begin(), conv->axes.end());
      totals = builder.add(window, {totals});
    }
    add_by_channel(Fn::Add, totals, weights.shifts);
    return sums;
  }

  ValueId quantized_codes(Builder& builder, const Codes& x) {
    const ValueId source = rewriter_[x.codes];
    const Value& value = rewriter_.result().values[source];
    if (value.is_quantized() && value.storage == x.levels) return source;
    const auto [entry, is_new] = codes_.try_emplace({source, x.levels});
    if (is_new) entry->second = add_quantized(builder, op::Cast{DType::F32}, {source}, x.levels);
    return entry->second;
  }

  const Graph& graph_;
  const bool has_kernels_;
  Rewriter rewriter_;
  std::vector<bool> ends_as_float_;             // by value: whether nothing reads it but to make floats of it
  std::vector<std::optional<ValueId>> floats_;  // by value: the same numbers in float32
  std::map<std::pair<ValueId, DType>, ValueId> codes_;
};

}  // namespace

std::optional<Graph> multiply_integers(const Graph& graph, const PrecisionHints& hints) {
  if (std::ranges::none_of(graph.nodes, [&](const Node& node) { return is_integer_product(graph, node); }))
    return std::nullopt;
  return IntegerProducts(graph, hints.quantized.contains(Precision::Int8)).run();
}

}  // namespace ingot::passes
