#include <algorithm>

#include "graph/fold.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/strides.h"

namespace ingot::passes {
namespace {

/// Says that a value is `source` with each position along one axis repeated `count` times in a row, and then taken
/// through the nodes `later`, the last one first.
struct Repetition {
  ValueId source = 0;
  Shape shape;  // of `source`, with the axes of the repeated value
  int64_t count = 1;
  std::vector<const Node*> later;
};

std::optional<Repetition> merged_broadcast(const Graph& graph, const Node& reshape, int axis) {
  if (!graph.made_by<op::Broadcast>(reshape.inputs[0])) return std::nullopt;
  const ValueId source = graph.producer(reshape.inputs[0]).inputs[0];
  const Shape &narrow = graph.type(source).shape, &wide = graph.type(reshape.inputs[0]).shape;
  Shape shape = graph.type(reshape.result).shape;
  const auto repeated = std::ranges::mismatch(wide, narrow).in1;
  if (repeated == wide.end()) return std::nullopt;
  const int64_t count = repeated->constant().value_or(0);
  if (count < 2 || shape[axis].divisor() % count != 0 || product(narrow) * count != product(wide) ||
      product(std::span(repeated + 1, wide.end())) != product(std::span(shape).subspan(axis + 1))) {
    return std::nullopt;
  }
  shape[axis] = shape[axis] / count;
  return Repetition{source, std::move(shape), count};
}

bool is_number(const Graph& graph, ValueId value) {
  const LazyTensor* constant = stored_constant(graph, value);
  return constant && constant->count() == 1;
}

/// Of the second operand of a batched product, along its last batch axis.
std::optional<Repetition> find_repetition(const Graph& graph, const Node& product) {
  constexpr size_t kMostLater = 6;
  if (!is_batched_product(graph, product)) return std::nullopt;
  std::vector<const Node*> later;
  int axis = graph.type(product.inputs[1]).rank() - 3;
  const Node* node = &graph.producer(product.inputs[1]);
  for (; !is<op::Reshape>(*node); node = &graph.producer(node->inputs[0])) {
    const auto* transpose = std::get_if<op::Transpose>(&node->op);
    const bool scales = is<op::Map>(*node) && node->inputs.size() == 2 && is_number(graph, node->inputs[1]);
    if ((!transpose && !scales && !is<op::Cast>(*node)) || later.size() == kMostLater) return std::nullopt;
    if (transpose) axis = transpose->order[axis];
    later.push_back(node);
  }
  std::optional<Repetition> repetition = merged_broadcast(graph, *node, axis);
  if (repetition) repetition->later = std::move(later);
  return repetition;
}

bool commutes_with_product(const Graph& graph, const Node& node) {
  if (graph.type(node.result).dtype != DType::F32) return false;
  const auto* map = std::get_if<op::Map>(&node.op);
  return map == nullptr || map->fn == Fn::Mul || map->fn == Fn::Div;
}

void multiply_by_groups(const Graph& graph, const Node& product, const Repetition& repetition, Rewriter& rewriter) {
  ValueId b = rewriter.builder(product.origins).add(op::Reshape{repetition.shape}, {rewriter[repetition.source]});
  ValueId a = rewriter[product.inputs[0]];
  const Shape& rows = graph.type(product.inputs[0]).shape;
  const bool is_one_query = rows[rows.size() - 2] == 1;
  // To scale the keys would copy a decoder's whole cache.
  const bool scales_query = is_one_query && std::ranges::all_of(repetition.later, [&](const Node* node) {
                              return commutes_with_product(graph, *node);
                            });
  for (auto node = repetition.later.rbegin(); node != repetition.later.rend(); ++node) {
    Builder& builder = rewriter.builder((*node)->origins);
    const auto* map = std::get_if<op::Map>(&(*node)->op);
    if (map == nullptr) {
      b = builder.add((*node)->op, {b});
      continue;
    }
    ValueId& scaled = scales_query ? a : b;
    scaled = builder.map(map->fn, {scaled, builder.constant(*stored_constant(graph, (*node)->inputs[1]))});
  }
  Builder& builder = rewriter.builder(product.origins);
  const Shape shared = builder.shape(b);
  // One query of each head in a group makes the rows of one matrix, which reads the shared head once.
  if (is_one_query) {
    Shape shape = shared;
    shape[shape.size() - 2] = repetition.count;
    shape.back() = rows.back();
    a = builder.add(op::Reshape{shape}, {a});
    rewriter.replace(product,
                     builder.add(op::Reshape{graph.type(product.result).shape}, {builder.add(product.op, {a, b})}));
    return;
  }
  const auto in_groups = [&](const Shape& matrices, int64_t count) {
    Shape shape(shared.begin(), shared.end() - 2);
    shape.insert(shape.end(), {count, matrices[matrices.size() - 2], matrices.back()});
    return shape;
  };
  a = builder.add(op::Reshape{in_groups(rows, repetition.count)}, {a});
  b = builder.add(op::Broadcast{in_groups(shared, repetition.count)},
                  {builder.add(op::Reshape{in_groups(shared, 1)}, {b})});
  rewriter.replace(product,
                   builder.add(op::Reshape{graph.type(product.result).shape}, {builder.add(product.op, {a, b})}));
}

}  // namespace

std::optional<Graph> share_heads(const Graph& graph) {
  const auto repeats = [&](const Node& node) { return find_repetition(graph, node).has_value(); };
  if (std::ranges::none_of(graph.nodes, repeats)) return std::nullopt;
  Rewriter rewriter(graph, Builder::Folding::On);
  for (const Node& node : graph.nodes) {
    if (const std::optional<Repetition> repetition = find_repetition(graph, node)) {
      multiply_by_groups(graph, node, *repetition, rewriter);
    } else {
      rewriter.copy(node);
    }
  }
  return rewriter.finish();
}

}  // namespace ingot::passes
