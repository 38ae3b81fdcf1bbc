// Launches at one set of sizes, as chains of kernels between the direct launches of libraries and plugins.
#pragma once

#include "cuda/device/direct.h"
#include "cuda/device/graph.h"

namespace ingot::cuda {

/// The CUDA graphs of a sequence's chains, and the arguments that their nodes hold.
struct GraphSet {
  /// Whether a long chain is cut into several graphs, so that the first ones run while the later ones are patched.
  bool is_pipelined = false;
  std::vector<KernelGraph> graphs;
  uint64_t sequence = 0;  // the id of the one whose kernels and sizes they have
  std::vector<void*> addresses;
  Sizes sizes;
  std::vector<std::pair<const KernelLaunch*, unsigned>> kernels;  // each node's, with its blocks
};

/// Its functions need the GPU's context to be current.
class LaunchSequence {
 public:
  LaunchSequence(Scalars scalars, GpuQueue& queue);

  /// `functions` are a KernelLoader's. The other arguments must outlive the sequence.
  /// Throws an Error, and adds nothing, if one cannot be made at these sizes.
  void add(const Launches& launches, std::span<const CUfunction> functions, const std::string& name,
           const Footprint& footprint);

  bool has_graphs() const;
  /// Whether patching a chain would keep the GPU waiting for longer than cutting it costs.
  bool has_long_chain() const;
  bool has_direct_launches() const { return stretches_.size() > 1; }
  /// Sequences of one topology can take over each other's graphs.
  std::vector<intptr_t> topology() const;
  bool has_patched(const GraphSet& set) const { return set.sequence == id_; }
  bool is_current(const GraphSet& set, Addresses addresses) const;

  /// Builds the graphs if the set is empty, and else patches the nodes whose arguments differ.
  void launch(GraphSet& set, Addresses addresses, CUstream stream) { update(set, addresses, stream); }
  /// The same, but launches nothing.
  void ready(GraphSet& set, Addresses addresses) { update(set, addresses, std::nullopt); }
  void launch_without_graphs(Addresses addresses, CUstream stream, bool is_captured);

 private:
  /// A chain of kernels, and then perhaps a direct launch.
  struct Stretch {
    std::vector<KernelNode> chain;
    std::unique_ptr<DirectLaunch> direct;
    const std::string* direct_name = nullptr;

    /// Launching a graph costs about as much as launching two kernels.
    bool is_graph() const { return chain.size() > 2; }
  };

  void update(GraphSet& set, Addresses addresses, std::optional<CUstream> stream);
  void launch_chain(const Stretch& stretch, Addresses addresses, CUstream stream);
  static void launch_direct(const Stretch& stretch, Addresses addresses, CUstream stream, bool is_captured);

  uint64_t id_;
  Scalars scalars_;
  GpuQueue& queue_;
  std::vector<Stretch> stretches_ = std::vector<Stretch>(1);
  KernelArguments arguments_;
};

}  // namespace ingot::cuda
