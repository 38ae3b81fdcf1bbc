#include "cuda/codegen/recurrent_kernel.h"

#include "base/tensors.h"
#include "cuda/codegen/loop_kernel.h"
#include "cuda/codegen/source.h"
#include "cuda/codegen/templates.h"

namespace ingot::cuda {
namespace {

struct Layer {
  explicit Layer(const StandaloneTask& task)
      : task(task),
        op(std::get<op::Recurrent>(task.op)),
        hidden(task.result.shape[3].range().hi),
        parts(task.result.shape[2] * ((task.result.shape[1] + 15) / 16)) {}

  const StandaloneTask& task;
  op::Recurrent op;
  int64_t hidden;
  Expr parts;  // that run apart: a direction of 16 rows
};

struct Tiling {
  int64_t warps = 8, tiles = 1;
  bool is_resident = false, is_exact = false;

  int64_t chunks(const Layer& layer) const { return ceil_div(layer.hidden, 16 * warps); }
  int64_t group(const Layer& layer) const { return ceil_div(layer.hidden, 8 * tiles); }
  int64_t registers(const Layer& layer) const {
    constexpr int64_t kOtherRegisters = 48, kCellRegisters = 6, kStreamingRegisters = 32;  // estimates
    const int64_t weights = is_resident ? tiles * layer.op.gates() * chunks(layer) * 4 : kStreamingRegisters;
    return round_up(8 * chunks(layer) + weights + tiles * kCellRegisters + kOtherRegisters, 8);
  }
  /// The launch bounds hold the compiler to this many on a multiprocessor. Every GPU has the threads and the shared
  /// memory for 16 warps.
  int64_t resident_blocks(const Layer& layer) const {
    return std::clamp<int64_t>(Target::blocks_by_registers(warps, registers(layer)), 1, 16 / warps);
  }
  /// How many can run at once.
  int64_t groups(const Layer& layer, const Target& target) const {
    return target.multiprocessors * resident_blocks(layer) / group(layer);
  }
};

Tiling streaming(const Layer& layer, bool is_exact, const Target& target) {
  Tiling t{layer.hidden > 64 ? 8 : 4, 1, false, is_exact};
  while (t.groups(layer, target) == 0) ++t.tiles;
  return t;
}

// Clock cycles for each step, roughly.
double estimate(const Tiling& t, const Layer& layer, const Sizes& sizes, const Target& target) {
  // All are estimates. A chunk is 16 terms of one gate.
  constexpr int64_t kExchangeCycles = 1200, kTileCycles = 400, kChunkCycles = 20, kWarpCycles = 10;
  constexpr int64_t kL2BytesPerCycle = 40;  // for one multiprocessor
  const int64_t parts = std::max<int64_t>(layer.parts.evaluate(sizes), 1);
  const int64_t at_once = std::min(parts, t.groups(layer, target));
  const int64_t sharing = ceil_div(at_once * t.group(layer), target.multiprocessors);
  const int64_t rows = std::min<int64_t>(layer.task.result.shape[1].evaluate(sizes), 16);
  const int64_t bytes = (rows + (t.is_resident ? 0 : 8 * t.tiles * layer.op.gates())) * layer.hidden * 4;
  const int64_t work =
      t.tiles * (kTileCycles + t.chunks(layer) * layer.op.gates() * kChunkCycles + t.warps * kWarpCycles);
  const int64_t cycles = ceil_div(parts, at_once) * (kExchangeCycles + work + sharing * bytes / kL2BytesPerCycle);
  return static_cast<double>(cycles);
}

Launches launches_of(const Layer& layer, const Tiling& t, KernelBuilder& kernel_builder) {
  const StandaloneTask& task = layer.task;
  const Shape& shares = task.operands[0].shape;
  Launches launches =
      fill_launches({task.result.buffer, DType::I32}, product(shares) / layer.op.gates(), -1, kernel_builder);

  KernelSource source(kernel_builder);
  int operand = 0;
  for (const char* name : {"shares", "weights", "bias", "first_states", "lengths"})
    source.accessor(name, task.operands[operand++].buffer);
  source.accessor("result", task.result.buffer);
  source.extents("steps", {shares[0]});
  source.extents("batch", {shares[1]});
  source.index(product(shares) + product(task.operands[1].shape) + product(task.result.shape));
  source.constant("kHidden", layer.hidden);
  source.constant("kGates", layer.op.gates());
  source.constant("kDirections", shares[2].range().hi);
  source.constant("kForwards", layer.op.forwards);
  source.constant("kWarps", t.warps);
  source.constant("kTiles", t.tiles);
  source.constant("kResident", int{t.is_resident});
  source.constant("kExact", int{t.is_exact});
  launches.emplace_back(
      source.finish({.function = "recurrent",
                     .blocks = min(layer.parts, t.groups(layer, kernel_builder.target)) * t.group(layer),
                     .threads = static_cast<int>(32 * t.warps),
                     .allows_pdl = false,
                     .is_cooperative = true},
                    "recurrent.cuh", "Recurrent<Problem>::run(p)", static_cast<int>(t.resident_blocks(layer))));
  return launches;
}

std::optional<Match> match_recurrent(const Site& site, const KernelBuilder& kernel_builder) {
  const auto* task = site.work<StandaloneTask>();
  if (task == nullptr || !std::holds_alternative<op::Recurrent>(task->op)) return std::nullopt;
  if (kernel_builder.schedule.is_strict(site.task()) || !kernel_builder.target.has_mma(DType::F32)) return std::nullopt;
  return Match{Layer(*task)};
}

std::vector<Config> recurrent_configs(const Match& match, const ConfigRequest& request) {
  constexpr int64_t kMostRegisters = 248;
  const auto& layer = match.as<Layer>();
  const Target& target = request.kernel_builder.target;
  std::multimap<double, Tiling> ranked;
  const auto offer = [&](const Tiling& t) { ranked.emplace(estimate(t, layer, request.sizes, target), t); };
  offer(streaming(layer, false, target));
  for (const int64_t warps : {4, 8, 16}) {
    for (const int64_t tiles : {1, 2, 4}) {
      const Tiling t{warps, tiles, true};
      const bool has_idle_warps = warps > 4 && 8 * warps >= layer.hidden,
                 has_idle_tiles = tiles > 1 && 4 * tiles >= layer.hidden;
      if (!has_idle_warps && !has_idle_tiles && t.registers(layer) <= kMostRegisters &&
          Target::blocks_by_registers(warps, t.registers(layer)) > 0 && t.groups(layer, target) > 0) {
        offer(t);
      }
    }
  }
  return best_configs(ranked, request.kernel_builder.breadth(3), [](const Tiling& t) {
    return fmt::format("mma recurrent, {} units by {} warps{}", 8 * t.tiles, t.warps,
                       t.is_resident ? ", resident" : "");
  });
}

Launches emit_recurrent(const Match& match, const Config& config, KernelBuilder& kernel_builder) {
  return launches_of(match.as<Layer>(), config.as<Tiling>(), kernel_builder);
}

}  // namespace

extern const KernelTemplate kRecurrent{"recurrent", match_recurrent, recurrent_configs, emit_recurrent};

Launches exact_recurrent_launches(const StandaloneTask& task, KernelBuilder& kernel_builder) {
  const Layer layer(task);
  return launches_of(layer, streaming(layer, true, kernel_builder.target), kernel_builder);
}

}  // namespace ingot::cuda
