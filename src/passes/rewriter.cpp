#include "passes/rewriter.h"

#include <algorithm>

namespace ingot::passes {
namespace {

Graph without_dead_nodes(Graph graph) {
  std::vector<bool> live = find_ports(graph);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_sync_point(node->op)) live[node->result] = true;
    if (!live[node->result]) continue;
    for (const ValueId v : node->inputs) live[v] = true;
  }

  // The builder gives each value its node's position, so both lists can close up in place.
  std::vector<ValueId> renamed(graph.values.size());
  int kept = 0;
  for (int n = 0; n < graph.nodes.size(); ++n) {
    if (!live[n]) continue;
    if (n != kept) {
      graph.nodes[kept] = std::move(graph.nodes[n]);
      graph.values[kept] = std::move(graph.values[n]);
      for (ValueId& v : graph.nodes[kept].inputs) v = renamed[v];
    }
    renamed[n] = graph.nodes[kept].result = graph.values[kept].producer = kept;
    ++kept;
  }
  graph.nodes.resize(kept);
  graph.values.resize(kept);
  for (Port& port : graph.inputs) port.value = renamed[port.value];
  for (Port& port : graph.outputs) port.value = renamed[port.value];
  return graph;
}

/// Of several equal tensors, a value keeps the first one's name.
void pass_name(const Value& from, Value& to) {
  if (!to.tensor.empty() || from.tensor.empty()) return;
  to.tensor = from.tensor;
  to.exponent = from.exponent;
  to.scale = from.scale;
}

}  // namespace

Rewriter::Rewriter(const Graph& source, Builder::Folding folding)
    : source_(source),
      result_{.sizes = source.sizes, .guards = source.guards, .states = source.states},
      folding_(folding),
      builder_(result_, folding),
      mapped_(source.values.size(), -1) {
  // Few passes add more than this, and growing would move every node.
  result_.nodes.reserve(source.nodes.size() * 3 / 2);
  result_.values.reserve(source.values.size() * 3 / 2);
  for (const Port& port : source.inputs) {
    mapped_[port.value] = builder(source.producer(port.value).origins).input(port.name, source.type(port.value));
    if (folding == Builder::Folding::On) continue;
    result_.values[mapped_[port.value]].storage = source.values[port.value].storage;
    result_.values[mapped_[port.value]].layout = source.values[port.value].layout;
  }
}

std::vector<ValueId> Rewriter::operands(const Node& node) const {
  std::vector<ValueId> operands = node.inputs;
  for (ValueId& v : operands) v = mapped_[v];
  return operands;
}

Builder& Rewriter::builder(Origins origins) {
  builder_.set_origins(std::move(origins));
  return builder_;
}

ValueId Rewriter::copy(const Node& node, std::vector<ValueId> operands) {
  const ValueId old = node.result;
  if (is<op::Input>(node)) return mapped_[old];
  const ValueId value = builder(node.origins).add(node.op, std::move(operands));
  if (folding_ == Builder::Folding::Off) {
    result_.values[value].storage = source_.values[old].storage;
    result_.values[value].layout = source_.values[old].layout;
  }
  replace(node, value);
  return value;
}

void Rewriter::replace(const Node& node, ValueId value) {
  const ValueId old = node.result;
  if (result_.type(value) != source_.type(old)) value = builder(node.origins).add(node.op, operands(node));
  mapped_[old] = value;
  pass_name(source_.values[old], result_.values[value]);
  Node& producer = result_.nodes[result_.values[value].producer];
  // Constants and their broadcasts are shared all over a graph, and belong to no one node.
  if (!is<op::Input, op::Constant, op::Broadcast>(producer)) {
    producer.origins = joined(producer.origins, node.origins);
  }
}

ValueId Rewriter::duplicate(ValueId value) {
  const Value original = result_.values[value];
  const ValueId copy = builder(result_.producer(value).origins).add(op::Cast{original.type->dtype}, {value});
  result_.values[copy].storage = original.storage;
  result_.values[copy].layout = original.layout;
  pass_name(original, result_.values[copy]);
  return copy;
}

Graph Rewriter::finish() {
  std::vector<ValueId> outputs;
  outputs.reserve(source_.outputs.size());
  for (const Port& port : source_.outputs) outputs.push_back(mapped_[port.value]);
  return finish(outputs);
}

Graph Rewriter::finish(const std::vector<ValueId>& outputs) {
  for (size_t v = 0; v < mapped_.size(); ++v) {
    if (mapped_[v] >= 0) pass_name(source_.values[v], result_.values[mapped_[v]]);
  }
  for (size_t k = 0; k < outputs.size(); ++k) builder_.output(source_.outputs[k].name, outputs[k]);
  return without_dead_nodes(std::move(result_));
}

std::vector<int> use_counts(const Graph& graph) {
  std::vector<int> counts(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId v : node.inputs) ++counts[v];
  }
  for (const Port& port : graph.outputs) ++counts[port.value];
  return counts;
}

std::vector<bool> find_ports(const Graph& graph) {
  std::vector<bool> ports(graph.values.size());
  for (const Port& port : graph.inputs) ports[port.value] = true;
  for (const Port& port : graph.outputs) ports[port.value] = true;
  return ports;
}

std::vector<bool> find_plain(const Graph& graph) {
  std::vector<bool> plain = find_ports(graph);
  for (const Node& node : graph.nodes) {
    if (!is_standalone(node.op)) continue;
    for (const ValueId v : node.inputs) plain[v] = true;
    plain[node.result] = true;
  }
  return plain;
}

}  // namespace ingot::passes
