// A Squeeze without axes drops an extent that the data decides, if that turns out to be 1. A graph's ranks are fixed,
// so the axis stays. That does no harm where a Reshape follows before anything depends on the rank, as after the usual
// `x[nonzero(mask).squeeze()]`. Elsewhere a run in which the extent is 1 fails.
#pragma once

#include "onnx/call.h"

namespace ingot::onnx {

/// Those of one tensor.
struct DoubtfulAxes {
  Shape extents;
  std::string node;  // the Squeeze
};

/// Adds the guards that none of the extents is 1.
void settle(Builder& builder, const DoubtfulAxes& axes);

/// Settles those of the node's inputs whose rank it depends on, and gives the ones that its first result has.
DoubtfulAxes follow_doubts(Builder& builder, const NodeDef& node, const Call::Inputs& inputs,
                           std::span<const DoubtfulAxes> doubts, Var result);

}  // namespace ingot::onnx
