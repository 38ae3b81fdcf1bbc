#include "cuda/device/sequence.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/error.h"
#include "cuda/device/nvtx.h"

namespace ingot::cuda {
namespace {

// On an H100 a patch takes about 2 us and a small kernel over twice that, so each graph of a pipelined set lasts while
// the next is patched.
constexpr size_t kFirstPiece = 8, kPieceGrowth = 3, kLongChain = 32;

}  // namespace

LaunchSequence::LaunchSequence(Scalars scalars, GpuQueue& queue) : scalars_(std::move(scalars)), queue_(queue) {
  static std::atomic<uint64_t> made = 0;
  id_ = ++made;
}

void LaunchSequence::add(const Launches& launches, std::span<const CUfunction> functions, const std::string& name,
                         const Footprint& footprint) {
  const size_t stretches = stretches_.size(), kernels = stretches_.back().chain.size();
  const auto add_one = [&]<class T>(const T& launch, CUfunction function) {
    Stretch& last = stretches_.back();
    if constexpr (std::is_same_v<T, KernelLaunch>) {
      const int64_t blocks = launch.blocks.evaluate(scalars_.sizes);
      if (blocks > INT32_MAX)
        fail(ErrorKind::Unsupported, "a kernel would need {} blocks, more than a GPU can launch", blocks);
      const bool uses_pdl = queue_.gpu().target().has_pdl() && launch.allows_pdl;
      if (blocks > 0)
        last.chain.push_back({&launch, &name, &footprint, function, static_cast<unsigned>(blocks), uses_pdl});
    } else {
      last.direct = prepare_direct(launch, scalars_.sizes, queue_);
      last.direct_name = &name;
      if (last.direct) stretches_.emplace_back();
    }
  };
  try {
    for (size_t i = 0; i < launches.size(); ++i) {
      std::visit([&](const auto& launch) { add_one(launch, functions[i]); }, launches[i]);
    }
  } catch (const Error&) {
    stretches_.resize(stretches);
    stretches_.back().chain.resize(kernels);
    stretches_.back().direct.reset();
    throw;
  }
}

bool LaunchSequence::has_graphs() const { return std::ranges::any_of(stretches_, &Stretch::is_graph); }

bool LaunchSequence::has_long_chain() const {
  return std::ranges::any_of(stretches_, [](const Stretch& stretch) { return stretch.chain.size() > kLongChain; });
}

std::vector<intptr_t> LaunchSequence::topology() const {
  constexpr int kEndOfGraph = -1;
  std::vector<intptr_t> traits;
  for (const Stretch& stretch : stretches_) {
    if (!stretch.is_graph()) continue;
    for (const KernelNode& node : stretch.chain)
      std::ranges::copy(KernelGraph::fixed_traits(node), std::back_inserter(traits));
    traits.push_back(kEndOfGraph);
  }
  return traits;
}

bool LaunchSequence::is_current(const GraphSet& set, Addresses addresses) const {
  return has_patched(set) && std::ranges::equal(set.addresses, addresses);
}

void LaunchSequence::update(GraphSet& set, Addresses addresses, std::optional<CUstream> stream) {
  const bool needs_patches = !is_current(set, addresses);
  std::vector<KernelGraph> graphs = std::exchange(set.graphs, {});  // a failure leaves the set empty
  set.sequence = 0;
  const auto moved = [&](BufferId buffer) { return set.addresses[buffer] != addresses[buffer]; };
  const auto changed = [&](int size) { return set.sizes[size] != scalars_.sizes[size]; };
  // A decoder's next token changes only the kernels that touch its cache.
  const auto differs = [&](const KernelLaunch& launch) {
    return std::ranges::any_of(launch.sizes, changed) || std::ranges::any_of(launch.buffers, moved) ||
           std::ranges::any_of(launch.maps, moved, &TensorMapSpec::buffer);
  };
  if (graphs.empty()) set.kernels.clear();
  size_t place = 0;
  size_t next = 0, most = set.is_pipelined ? kFirstPiece : SIZE_MAX;
  const auto launch_graph = [&](std::span<const KernelNode> nodes) {
    if (next == graphs.size()) {
      graphs.emplace_back(queue_.gpu(), nodes, scalars_, addresses);
      for (const KernelNode& node : nodes) set.kernels.emplace_back(node.launch, node.blocks);
    } else {
      for (size_t i = 0; needs_patches && i < nodes.size(); ++i) {
        const std::pair kernel(nodes[i].launch, nodes[i].blocks);
        if (std::exchange(set.kernels[place++], kernel) != kernel || differs(*kernel.first))
          graphs[next].patch(i, nodes[i], scalars_, addresses);
      }
    }
    if (stream) graphs[next].launch(*stream);
    ++next;
  };
  for (const Stretch& stretch : stretches_) {
    if (stream && !stretch.is_graph()) launch_chain(stretch, addresses, *stream);
    for (std::span rest = stretch.chain; stretch.is_graph() && !rest.empty();) {
      const size_t count = rest.size() > kFirstPiece && rest.size() - kFirstPiece > most ? most : rest.size();
      launch_graph(rest.first(count));
      rest = rest.subspan(count);
      if (count == most) most *= kPieceGrowth;
    }
    if (stream) launch_direct(stretch, addresses, *stream, false);
  }
  if (needs_patches) {
    set.addresses.assign(addresses.begin(), addresses.end());
    set.sizes = scalars_.sizes;
  }
  set.graphs = std::move(graphs);
  set.sequence = id_;
}

void LaunchSequence::launch_without_graphs(Addresses addresses, CUstream stream, bool is_captured) {
  for (const Stretch& stretch : stretches_) {
    launch_chain(stretch, addresses, stream);
    launch_direct(stretch, addresses, stream, is_captured);
  }
}

void LaunchSequence::launch_chain(const Stretch& stretch, Addresses addresses, CUstream stream) {
  for (const KernelNode& node : stretch.chain) {
    const NvtxRange range(*node.name);
    launch_kernel(node, arguments_.fill(node, scalars_, addresses), stream);
  }
}

void LaunchSequence::launch_direct(const Stretch& stretch, Addresses addresses, CUstream stream, bool is_captured) {
  if (!stretch.direct) return;
  const NvtxRange range(*stretch.direct_name);
  stretch.direct->launch(addresses, stream, is_captured);
}

}  // namespace ingot::cuda
