// Fusion's last step: the task of each group, and of each stored value that floats.
#pragma once

#include <set>

#include "compiler/fusion/buffers.h"
#include "compiler/fusion/stores.h"

namespace ingot::fusion {

struct Fusion {
  const Graph& graph;
  const Groups& groups;
  const Stores& stores;
  Buffers& buffers;
  std::set<int>& listed;  // for Lowering::origins
};

Task lower_group(const Fusion& fusion, int group);
Task lower_value(const Fusion& fusion, ValueId value);
Task lower_pieces(const Fusion& fusion, const Pieces& pieces);

}  // namespace ingot::fusion
