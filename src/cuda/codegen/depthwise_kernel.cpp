// The row of kernels/depthwise.cuh. docs/kernels.md quotes this file.
#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/conv_geometry.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/templates.h"

namespace ingot::cuda {
namespace {

struct Depthwise {
  const ConvTask& task;
  ConvGeometry conv;
};

// What one thread computes: so many neighbouring outputs of a line, for so many channels.
struct Strip {
  int64_t outputs, lanes;

  Expr threads(const ConvGeometry& conv) const {
    return conv.images * conv.output(0) * conv.output(1) * ((conv.output(2) + outputs - 1) / outputs) *
           (conv.columns / lanes);
  }
  int64_t reach(const ConvGeometry& conv) const { return (outputs - 1) * conv.axes[2].stride + conv.axes[2].span(); }
  int64_t registers(const ConvGeometry& conv) const {
    return outputs * lanes + reach(conv) * lanes * static_cast<int64_t>(size_of(conv.storage)) / 4;
  }
};

std::optional<Match> match_depthwise(const Site& site, const KernelBuilder& kernel_builder) {
  const auto* task = site.work<ConvTask>();
  const std::optional<ConvGeometry> conv = task ? geometry_of(*task) : std::nullopt;
  if (!conv || conv->channels != 1 || conv->columns != task->conv.groups) return std::nullopt;
  if (compute_type(conv->storage) != DType::F32 || task->x.is_quantized) return std::nullopt;
  if (!kernel_builder.is_constant(task->weights.buffer) || !is_whole(task->x)) return std::nullopt;
  return Match{.problem = Depthwise{*task, *conv}, .guards = conv->guards()};
}

// Instructions of all threads, roughly. Fewer threads than fill the GPU take no less time.
double estimate(const Strip& strip, const ConvGeometry& conv, const Sizes& sizes, const Target& target) {
  constexpr int64_t kBusyThreads = 384;                              // of a multiprocessor; estimate
  constexpr int64_t kLoadInstructions = 8, kSetUpInstructions = 80;  // for each load, and each thread; estimates
  const int64_t taps = conv.axes[2].size, loads = strip.reach(conv) + taps;
  const int64_t line = strip.outputs * taps * strip.lanes + loads * (strip.lanes + kLoadInstructions);
  const int64_t threads = std::max(strip.threads(conv).evaluate(sizes), target.multiprocessors * kBusyThreads);
  const int64_t instructions = threads * (conv.taps() / taps * line + kSetUpInstructions);
  return static_cast<double>(instructions);
}

std::vector<Config> depthwise_configs(const Match& match, const ConfigRequest& request) {
  constexpr int64_t kMostRegisters = 96;  // for a thread's sums and inputs; estimate
  const ConvGeometry& conv = match.as<Depthwise>().conv;
  const int64_t widest = std::gcd(conv.columns, 16 / static_cast<int64_t>(size_of(conv.storage)));
  std::multimap<double, Strip> ranked;
  for (int64_t lanes = widest; lanes >= std::max<int64_t>(widest / 2, 1); lanes /= 2) {
    for (const int64_t outputs : {1, 2, 4, 7, 8}) {
      const Strip strip{outputs, lanes};
      if (strip.registers(conv) > kMostRegisters) continue;
      ranked.emplace(estimate(strip, conv, request.sizes, request.kernel_builder.target), strip);
    }
  }
  return best_configs(ranked, request.kernel_builder.breadth(4), [](const Strip& strip) {
    return fmt::format("depthwise, {} outputs by {} lanes", strip.outputs, strip.lanes);
  });
}

Launches emit_depthwise(const Match& match, const Config& config, KernelBuilder& kernel_builder) {
  constexpr int kBlockThreads = 128;
  const ConvTask& task = match.as<Depthwise>().task;
  const ConvGeometry& conv = match.as<Depthwise>().conv;
  const Strip& strip = config.as<Strip>();
  const BufferId weights =
      kernel_builder.repack(task.weights.buffer, fmt::format("depthwise {}", conv.columns), [&](const Tensor& plain) {
        return transposed(Tensor(plain.dtype(), {conv.columns, conv.taps()}, plain.memory()), std::array{1, 0});
      });
  KernelSource source(kernel_builder);
  source.accessor("weights", weights);
  source.accessor("input", task.x.buffer);
  source.constant("kStrip", strip.outputs);
  print_windows(conv, source);
  source.extents("input_extent", {conv.input.begin(), conv.input.end()});
  print_epilogue(as_matrix(task.epilogue), {.most_lanes = static_cast<int>(strip.lanes)}, source);
  // The kernel's own addresses may need Index to have 64 bits.
  source.index(product(task.x.shape) + (strip.reach(conv) + conv.axes[2].before) * conv.columns);
  const Expr blocks = (strip.threads(conv) + kBlockThreads - 1) / kBlockThreads;
  return {source.finish({.function = "depthwise", .blocks = blocks, .threads = kBlockThreads}, "depthwise.cuh",
                        "run_depthwise(p)")};
}

}  // namespace

extern const KernelTemplate kDepthwise{"depthwise", match_depthwise, depthwise_configs, emit_depthwise};

}  // namespace ingot::cuda
