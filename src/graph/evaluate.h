// The naive evaluator: the meaning of each primitive, for constant folding and as the tests' reference.
#pragma once

#include "graph/graph.h"

namespace ingot {

/// Sums are kept in double.
Tensor evaluate(const Op& op, std::span<const Tensor> operands, const Sizes& sizes);

/// Reads the sizes off the inputs' shapes. Storage types and layouts take no part.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace ingot
