// Movement as arithmetic on indices.
#pragma once

#include "graph/graph.h"

namespace ingot::fusion {

/// A position in a tensor, by logical axis.
using Index = std::vector<Expr>;

/// The position under shape `to` of the element that is at `index` under shape `from`.
Index reshape_index(const Index& index, const Shape& from, const Shape& to);

/// Where a Reshape, Transpose, Broadcast or Slice finds its result's element at `index`.
Index source_index(const Graph& graph, const Node& node, const Index& index);

/// Where a Reshape or Transpose puts its operand's element at `index`.
Index result_index(const Graph& graph, const Node& node, const Index& index);

/// The position in memory, counted in elements.
Expr address(const Value& value, const Index& index);

/// An int64 value's element at `index`, if it is a plain function of the index and the sizes. A Gather by such
/// indices, as in a nearest-neighbour resize, needs no table.
std::optional<Expr> closed_form(const Graph& graph, ValueId value, const Index& index);

}  // namespace ingot::fusion
