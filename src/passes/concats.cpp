#include <algorithm>
#include <deque>
#include <map>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace ingot::passes {
namespace {

/// The Concats along one axis whose operands begin alike: the one that has no more, and the rest by their next.
struct Prefix {
  std::optional<ValueId> concat;
  std::map<ValueId, Prefix*> longer;
};

}  // namespace

std::optional<Graph> nest_concats(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes, is<op::Concat>)) return std::nullopt;
  Rewriter rewriter(graph, Builder::Folding::On);
  std::map<int, Prefix> by_axis;
  std::deque<Prefix> prefixes;
  for (const Node& node : graph.nodes) {
    const auto* concat = std::get_if<op::Concat>(&node.op);
    if (!concat) {
      rewriter.copy(node);
      continue;
    }
    std::vector<ValueId> operands;
    Prefix* prefix = &by_axis[concat->axis];
    for (const ValueId v : rewriter.operands(node)) {
      Prefix*& next = prefix->longer[v];
      prefix = next = next ? next : &prefixes.emplace_back();
      operands.push_back(v);
      if (prefix->concat && operands.size() > 1) operands = {*prefix->concat};
    }
    prefix->concat = rewriter.copy(node, operands);
  }
  return rewriter.finish();
}

}  // namespace ingot::passes
