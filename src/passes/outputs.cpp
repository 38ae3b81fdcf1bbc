#include "passes/passes.h"
#include "passes/rewriter.h"

namespace ingot::passes {

std::optional<Graph> separate_outputs(const Graph& graph) {
  std::set<ValueId> computed;
  for (const Port& port : graph.outputs) {
    if (!is<op::Input, op::Constant>(graph.producer(port.value))) computed.insert(port.value);
  }
  if (computed.size() == graph.outputs.size()) return std::nullopt;

  Rewriter rewriter(graph, Builder::Folding::Off);
  std::vector<ValueId> outputs(graph.outputs.size());
  const std::vector<bool> ports = find_ports(graph);
  for (const Node& node : graph.nodes) {
    const ValueId value = rewriter.copy(node);
    if (!ports[node.result]) continue;
    bool taken = is<op::Input, op::Constant>(node);
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (graph.outputs[k].value != node.result) continue;
      outputs[k] = taken ? rewriter.duplicate(value) : value;
      taken = true;
    }
  }
  return rewriter.finish(outputs);
}

}  // namespace ingot::passes
