#pragma once

#include "graph/builder.h"

namespace ingot::passes {

/// Builds a graph from another, node by node and in order. A pass copies each node or replaces it.
class Rewriter {
 public:
  /// Without folding, copied nodes keep their storage types and layouts.
  Rewriter(const Graph& source, Builder::Folding folding);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;

  Graph& result() { return result_; }
  /// The new value that stands for a source value.
  ValueId& operator[](ValueId source) { return mapped_[source]; }
  std::vector<ValueId> operands(const Node& node) const;

  /// The builder, ready for nodes that stand for these ONNX nodes.
  Builder& builder(Origins origins);
  ValueId copy(const Node& node) { return copy(node, operands(node)); }
  ValueId copy(const Node& node, std::vector<ValueId> operands);
  /// Lets `value` stand for the node's result. If its type is spelled differently, the node is copied instead.
  void replace(const Node& node, ValueId value);
  /// A new value with the same elements, storage type and layout as `value`.
  ValueId duplicate(ValueId value);

  /// Names the outputs, and removes what they do not need.
  Graph finish();
  Graph finish(const std::vector<ValueId>& outputs);

 private:
  const Graph& source_;
  Graph result_;
  Builder::Folding folding_;
  Builder builder_;
  std::vector<ValueId> mapped_;
};

/// For each value, how many operands and outputs name it.
std::vector<int> use_counts(const Graph& graph);

/// For each value, whether it is an input or an output.
std::vector<bool> find_ports(const Graph& graph);

/// For each value, whether it lies in a buffer of its own, row-major and in its own type: the ports, and the operands
/// and results of standalone primitives. A cache counts too, though its type and layout are free.
std::vector<bool> find_plain(const Graph& graph);

template <class... Ops>
bool is(const Node& node) {
  return (std::holds_alternative<Ops>(node.op) || ...);
}

}  // namespace ingot::passes
