#include <algorithm>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace ingot::passes {

std::optional<Graph> find_free_caches(const Graph& graph) {
  if (std::ranges::none_of(graph.states, &GraphState::is_cache)) return std::nullopt;
  std::vector<bool> is_bound(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (!is_standalone(node.op)) continue;
    is_bound[node.result] = true;
    for (const ValueId v : node.inputs) is_bound[v] = true;
  }
  Graph result = graph;
  for (GraphState& state : result.states) {
    state.is_cache &= !is_bound[graph.inputs[state.input].value] && !is_bound[graph.outputs[state.output].value];
  }
  return result;
}

std::optional<Graph> lay_out_caches(const Graph& graph) {
  if (std::ranges::none_of(graph.states, &GraphState::is_cache)) return std::nullopt;
  Graph result = graph;
  for (const GraphState& state : graph.states) {
    if (!state.is_cache || !state.axis) continue;
    Value& input = result.values[graph.inputs[state.input].value];
    Layout layout = row_major(input.type->shape.size());
    std::rotate(layout.begin(), layout.begin() + *state.axis, layout.begin() + *state.axis + 1);
    input.layout = Shared(std::move(layout));
    if (!state.is_kept) result.values[graph.outputs[state.output].value].layout = input.layout;
  }
  return result;
}

}  // namespace ingot::passes
