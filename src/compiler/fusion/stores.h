// Fusion's second step: which values get a buffer. The rest are computed wherever they are read.
#pragma once

#include <array>
#include <functional>
#include <map>

#include "compiler/fusion/groups.h"

namespace ingot::fusion {

/// The operands [first, last) of a stored Concat, which one task writes into its buffer.
struct Pieces {
  ValueId concat = 0;
  int first = 0, last = 0;
};

struct Stores {
  std::vector<bool> stored;
  /// For the result of each convolution and matrix product, the stored values that its two operands are views of.
  std::map<ValueId, std::array<ValueId, 2>> bases;
  /// The stored values that have no buffer of their own, but lie in a Concat's.
  std::map<ValueId, Pieces> homes;
  /// For each task, the pieces that it also stores straight into a Concat's buffer.
  std::vector<std::vector<Pieces>> direct;
  /// For each stored Concat, the other pieces, in runs that get a task each.
  std::map<ValueId, std::vector<Pieces>> runs;
  /// For each Concat, where its operands begin along its axis, and where the last ends.
  std::map<ValueId, std::vector<Expr>> offsets;
};

/// Backend::absorbs_input, for the node of a convolution with constant weights.
using AbsorbsInput = std::function<bool(const Node&)>;

/// `reads_parts` is as in Backend.
Stores choose_stores(const Graph& graph, const Groups& groups, const AbsorbsInput& absorbs_input = {},
                     bool reads_parts = false);

}  // namespace ingot::fusion
