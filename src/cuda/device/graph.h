// CUDA graphs, built from kernel nodes. Stream capture is no option: while one lasts, CUDA forbids every other thread
// to wait for the device.
#pragma once

#include "cuda/device/kernel.h"

namespace ingot::cuda {

/// An executable graph that runs kernels in their order wherever their footprints conflict.
class KernelGraph {
 public:
  /// What an executable graph keeps for good of a node. A patch can change all else, the function too.
  static std::array<intptr_t, 2> fixed_traits(const KernelNode& node) {
    return {4 * node.launch->cluster + 2 * int{node.launch->is_cooperative} + int{node.uses_pdl},
            reinterpret_cast<intptr_t>(node.footprint)};
  }

  KernelGraph(const Gpu& gpu, std::span<const KernelNode> nodes, const Scalars& scalars, Addresses addresses);

  /// Launches that are under way are not affected.
  void patch(size_t index, const KernelNode& node, const Scalars& scalars, Addresses addresses);
  void launch(CUstream stream) const;

 private:
  Owned<CUgraph> source_;  // patches name its nodes
  Owned<CUgraphExec> executable_;
  std::vector<CUgraphNode> nodes_;
  KernelArguments arguments_;
};

}  // namespace ingot::cuda
