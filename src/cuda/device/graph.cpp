#include "cuda/device/graph.h"

namespace ingot::cuda {
namespace {

// For each node, the earlier ones that it conflicts with and does not follow already by way of another. That holds with
// PDL too: a kernel waits for its predecessors to end, and each of those has waited for its own.
std::vector<std::vector<size_t>> find_predecessors(std::span<const KernelNode> nodes) {
  constexpr size_t kWordBits = 64;
  std::vector<std::vector<size_t>> predecessors(nodes.size());
  std::vector<std::vector<uint64_t>> ancestors(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    ancestors[i].resize(i / kWordBits + 1);
    for (size_t j = i; j-- > 0;) {
      const uint64_t bit = uint64_t{1} << j % kWordBits;
      if ((ancestors[i][j / kWordBits] & bit) != 0 || !nodes[i].footprint->conflicts(*nodes[j].footprint)) continue;
      predecessors[i].push_back(j);
      ancestors[i][j / kWordBits] |= bit;
      for (size_t word = 0; word < ancestors[j].size(); ++word) ancestors[i][word] |= ancestors[j][word];
    }
  }
  return predecessors;
}

}  // namespace

KernelGraph::KernelGraph(const Gpu& gpu, std::span<const KernelNode> nodes, const Scalars& scalars, Addresses addresses)
    : nodes_(nodes.size()) {
  constexpr std::string_view kBuilding = "building a CUDA graph";
  CUgraph source = nullptr;
  check(driver().cuGraphCreate(&source, 0), kBuilding);
  source_ = gpu.own(source, driver().cuGraphDestroy);
  const std::vector<std::vector<size_t>> predecessors = find_predecessors(nodes);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const CUDA_KERNEL_NODE_PARAMS parameters = arguments_.fill(nodes[i], scalars, addresses);
    check(driver().cuGraphAddKernelNode(&nodes_[i], source, nullptr, 0, &parameters), kBuilding);
    if (const std::optional<CUlaunchAttribute> attribute = grouping_of(nodes[i]))
      check(driver().cuGraphKernelNodeSetAttribute(nodes_[i], attribute->id, &attribute->value), kBuilding);
    CUgraphEdgeData edge{};
    if (nodes[i].uses_pdl) {
      edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
      edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    }
    for (const size_t before : predecessors[i]) {
      check(driver().cuGraphAddDependencies(source, &nodes_[before], &nodes_[i], &edge, 1), kBuilding);
    }
  }
  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, source, 0), kBuilding);
  executable_ = gpu.own(executable, driver().cuGraphExecDestroy);
}

void KernelGraph::patch(size_t index, const KernelNode& node, const Scalars& scalars, Addresses addresses) {
  const CUDA_KERNEL_NODE_PARAMS parameters = arguments_.fill(node, scalars, addresses);
  check(driver().cuGraphExecKernelNodeSetParams(executable_.get(), nodes_[index], &parameters),
        "updating a CUDA graph");
}

void KernelGraph::launch(CUstream stream) const {
  check(driver().cuGraphLaunch(executable_.get(), stream), "launching a CUDA graph");
}

}  // namespace ingot::cuda
