// The row of kernels/gather_conv.cuh, which kernels/split_k.cuh may follow.
#include <algorithm>

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/conv_match.h"
#include "loops/builder.h"

namespace ingot::cuda {
namespace {

struct Tiling {
  int64_t warps_down, warps_across, row_tiles, warp_columns;
  int halo_axes = 0;
  int64_t split_k = 1, stages = 2;

  int64_t warps() const { return warps_down * warps_across; }
  int64_t rows() const { return 16 * row_tiles * warps_down; }
  int64_t columns() const { return warp_columns * warps_across; }
  int64_t shifts(const ConvGeometry& conv) const { return halo_axes > 0 ? conv.axes[2].size : 1; }
  int64_t loaded_rows(const ConvGeometry& conv) const { return rows() + (halo_axes > 0 ? conv.axes[2].span() - 1 : 0); }
  int64_t own_groups(const ConvGeometry& conv) const {
    return ceil_div(conv.chunks() * conv.taps() / shifts(conv), split_k);
  }
  int64_t stage_bytes(const ConvGeometry& conv) const {
    return round_up(loaded_rows(conv) * conv.row_bytes(), 128) + shifts(conv) * columns() * conv.row_bytes();
  }
  int64_t shared_bytes(const ConvGeometry& conv) const {
    return std::min(stages, own_groups(conv)) * stage_bytes(conv);
  }
  Expr blocks(const ConvGeometry& conv) const {
    return (conv.positions(halo_axes) + rows() - 1) / rows() * ceil_div(conv.columns, columns()) * split_k;
  }
  Expr partial_bytes(const ConvGeometry& conv) const {
    return conv.positions(0) * round_up(conv.columns, 32) * split_k * 4;
  }
  int64_t slice_registers() const { return 2 * (4 * row_tiles + warp_columns / 4); }
  /// Of one thread, without the epilogue's.
  int64_t registers(const ConvGeometry& conv) const {
    constexpr int64_t kOtherRegisters = 20;  // estimate
    const int64_t rounds = ceil_div(loaded_rows(conv) * conv.row_bytes(), 512 * warps());
    return row_tiles * warp_columns / 2 + slice_registers() + rounds * (1 + conv.rank) + kOtherRegisters;
  }
};

constexpr Tiling kShapes[] = {{4, 2, 4, 64}, {2, 2, 4, 64}, {4, 1, 4, 64}, {4, 1, 2, 96}, {4, 1, 2, 64},
                              {2, 2, 2, 64}, {4, 1, 4, 32}, {4, 1, 2, 32}, {2, 2, 2, 32}, {4, 1, 1, 32},
                              {2, 2, 1, 32}, {1, 2, 1, 32}, {2, 1, 1, 32}};

bool fits(const Tiling& t, const ConvProblem& problem, const KernelBuilder& kernel_builder) {
  const Target& target = kernel_builder.target;
  const ConvGeometry& conv = problem.conv;
  if (t.warp_columns % (32 * int64_t{conv.sums}) != 0) return false;
  constexpr int64_t kMostPartialBytes = 64 << 20, kMostShifts = 11, kMostRegisters = 232;
  const WindowAxis& last = conv.axes[2];
  const bool takes_halo = last.stride == 1 && last.size > 1 && last.size <= kMostShifts && last.span() <= t.rows() &&
                          last.before.range().lo >= 0 && last.after.range().lo >= 0;
  return (t.halo_axes == 0 || takes_halo) && conv.takes_tile(t.columns()) && t.registers(conv) <= kMostRegisters &&
         t.shared_bytes(conv) <= target.shared_bytes_for(1) && t.stages <= std::max<int64_t>(t.own_groups(conv), 2) &&
         (t.stages == 2 || target.arch >= 80) &&
         (t.split_k == 1 || (t.own_groups(conv) >= 3 &&
                             kernel_builder.schedule.most_expected(t.partial_bytes(conv)) <= kMostPartialBytes));
}

// Clock cycles, roughly.
double estimate(const Tiling& t, const ConvGeometry& conv, const EpilogueCost& epilogue, const Sizes& sizes,
                const Target& target) {
  // Hardware, for one multiprocessor. An ldmatrix reads 512 bytes.
  constexpr int64_t kSchedulers = 4, kMostThreadRegisters = 256, kSharedBytesPerCycle = 128, kLdmatrixCycles = 4;
  // The rest are estimates.
  constexpr int64_t kEpilogueRegisters = 24;
  constexpr int64_t kLoadBytesPerCycle = 40, kStoreBytesPerCycle = 24;  // for one multiprocessor
  constexpr int64_t kBarrierCyclesPerWarp = 10, kStageLatencyCycles = 150, kLoadLatencyCycles = 800;
  constexpr int64_t kBlockStartCycles = 1200, kSecondKernelCycles = 3000;
  // Work that could overlap still adds one part in so many: within a stage, and between blocks.
  constexpr int64_t kStageOverlapParts = 4, kBlockOverlapParts = 16;

  const int64_t blocks = std::max<int64_t>(ceil_div(t.blocks(conv).evaluate(sizes), target.multiprocessors), 1);
  const int64_t registers = std::min(t.registers(conv) + kEpilogueRegisters, kMostThreadRegisters);
  const int64_t together = std::min(
      {blocks, target.blocks_by_memory(t.shared_bytes(conv)), Target::blocks_by_registers(t.warps(), registers)});
  const int64_t steps = t.shifts(conv) * conv.row_bytes() / 32;
  const int64_t multiply = steps * t.rows() / 16 * t.columns() / 8 * target.mma_cycles();
  const int64_t reads = steps * t.warps() * (t.row_tiles + t.warp_columns / 16) * kLdmatrixCycles +
                        t.stage_bytes(conv) / kSharedBytesPerCycle;
  const int64_t loads = t.stage_bytes(conv) / kLoadBytesPerCycle;
  const int64_t busy = std::max({multiply, reads, loads}) + (multiply + reads + loads) / kStageOverlapParts +
                       kBarrierCyclesPerWarp * t.warps();
  // A copy starts half a step late on average. Weights come from memory in a run, though from L2 in a trial, so this
  // favours more stages even where they would not show.
  const int64_t stall = kLoadLatencyCycles / (2 * t.stages - 3);
  const int64_t alone = kStageLatencyCycles + busy * kSchedulers / std::min(t.warps(), kSchedulers) + stall;
  const int64_t fragment_bytes = t.split_k > 1 ? 32 : epilogue.fetched_bytes + epilogue.stored_bytes;
  const int64_t finish = t.rows() * t.columns() / 8 * fragment_bytes / kStoreBytesPerCycle;
  const int64_t adding = t.split_k > 1 ? kSecondKernelCycles + t.partial_bytes(conv).evaluate(sizes) /
                                                                   kStoreBytesPerCycle / target.multiprocessors
                                       : 0;
  const int64_t throughput = blocks * (t.own_groups(conv) * busy + finish);
  const int64_t latency = ceil_div(blocks, together) * (kBlockStartCycles + t.own_groups(conv) * alone + finish);
  const int64_t cycles = std::max(throughput, latency) + (throughput + latency) / kBlockOverlapParts + adding;
  return static_cast<double>(cycles);
}

// An epilogue that stores the sums of `split_k` matrices as they are.
loops::Program store_partials(const Shape& extents, int64_t split_k, loops::Operand partials) {
  loops::Builder builder;
  const Expr row = builder.add_axis(extents[0] * split_k), column = builder.add_axis(extents[1]);
  builder.store(partials, row * extents[1] + column, builder.accumulator(DType::F32));
  return builder.finish();
}

// Runs the problem's epilogue on their total.
Launch add_partials(const ConvProblem& problem, int64_t split_k, BufferId partials, KernelBuilder& kernel_builder) {
  constexpr int kWarps = 4;
  const Shape extents = extents_of(problem.epilogue.axes);
  KernelSource source(kernel_builder);
  source.accessor("parts", partials);
  source.extents("rows", {extents[0]});
  source.constant("kWarps", kWarps);
  source.constant("kSplitK", split_k);
  source.constant("kTileColumns", 32);
  source.constant("kPackedColumns", round_up(problem.conv.columns, 32));
  print_epilogue(problem.epilogue, problem.form, source);
  const Expr warps = (extents[0] + 7) / 8 * ((extents[1] + 31) / 32);
  return source.finish({.function = "split_k", .blocks = (warps + kWarps - 1) / kWarps, .threads = 32 * kWarps},
                       "split_k.cuh", "finish_split_k(p)");
}

void print_input(const ConvProblem& problem, int halo_axes, KernelSource& source) {
  const ConvGeometry& conv = problem.conv;
  source.add(fmt::format("INLINE const Element* input() const {{ return static_cast<Element*>({}) + ({}); }}\n",
                         source.pointer(problem.input), source.index(problem.input_start)));
  source.extents("input_extent", {conv.input[0], conv.input[1], conv.input[2]});
  source.extents("pixel_stride", {problem.pixel_stride});
  const int64_t pixel_bytes = conv.pixel_channels() * static_cast<int64_t>(size_of(conv.storage));
  source.constant("kPixelBytes", pixel_bytes);
  source.constant("kWholeChunks", int{!conv.bands && pixel_bytes % conv.row_bytes() == 0});
  std::vector<int64_t> padded;
  Expr reach = conv.images * problem.pixel_stride;
  for (int axis = 0; axis < 3; ++axis) {
    const WindowAxis& window = conv.axes[axis];
    const Expr padding = max(window.before, 0) + max(window.after, 0);
    padded.push_back(padding != 0 || axis >= 3 - halo_axes ? 1 : 0);
    reach *= conv.input[axis] + padding;
  }
  source.index(reach);
  source.table("padded", padded);
}

Launches instantiate(const ConvProblem& problem, const Tiling& t, KernelBuilder& kernel_builder) {
  const ConvGeometry& conv = problem.conv;
  KernelSource source(kernel_builder);
  print_problem(problem, t.halo_axes, source, kernel_builder);
  print_input(problem, t.halo_axes, source);
  source.constant("kWarpsDown", t.warps_down);
  source.constant("kWarpsAcross", t.warps_across);
  source.constant("kRowTiles", t.row_tiles);
  source.constant("kTileColumns", t.columns());
  source.constant("kLoadedRows", t.loaded_rows(conv));
  source.constant("kSplitK", t.split_k);
  source.constant("kStages", t.stages);

  Launches launches;
  loops::Program epilogue = problem.epilogue;
  if (t.split_k > 1) {
    const loops::Operand partials{kernel_builder.scratch(problem.weights[0], "partial sums", t.partial_bytes(conv))};
    launches.push_back(add_partials(problem, t.split_k, partials.buffer, kernel_builder));
    epilogue = store_partials({epilogue.axes[0].extent, round_up(conv.columns, 32)}, t.split_k, partials);
  }
  constexpr int64_t kUsableRegisters = 236, kMostFetchRegisters = 32;  // of a thread, without spills; estimates
  const EpilogueCost cost = print_epilogue(epilogue, t.split_k > 1 ? EpilogueForm() : problem.form, source);
  const int64_t each = std::max(cost.fetched_bytes / 4 + cost.row_registers, 1);
  const int64_t spare = std::min(kUsableRegisters - t.registers(conv) - cost.other_registers, kMostFetchRegisters);
  source.constant("kFetchEarly", std::max<int64_t>(spare / each, 1));
  source.constant("kFetchAhead", std::max<int64_t>((spare + t.slice_registers()) / each, 1));
  launches.insert(launches.begin(), source.finish({.function = "gather_conv",
                                                   .blocks = t.blocks(conv),
                                                   .threads = static_cast<int>(32 * t.warps()),
                                                   .shared_bytes = static_cast<int>(t.shared_bytes(conv))},
                                                  "gather_conv.cuh", "GatherConv<Problem>::run(p)"));
  return launches;
}

std::optional<Match> match_gather(const Site& site, const KernelBuilder& kernel_builder) {
  return kernel_builder.target.has_wgmma() ? std::nullopt : match_conv(site, kernel_builder);
}

std::string name_of_tiling(const TiledConv<Tiling>& tiled) {
  const Tiling& t = tiled.tiling;
  std::string name = fmt::format("mma {}x{}", t.rows(), t.columns());
  if (t.halo_axes > 0) name += ", 1D halo";
  if (t.split_k > 1) name += fmt::format(", split-K {}", t.split_k);
  return fmt::format("{}, {} stages{}", name, t.stages, tiled.suffix());
}

std::vector<Config> tile_for_gather(const ConvProblem& problem, const EpilogueCost& epilogue,
                                    const ConfigRequest& request) {
  const Target& target = request.kernel_builder.target;
  // The model is rough, so each shape of tile has one chance with split-K and one without.
  std::multimap<double, TiledConv<Tiling>> ranked;
  for (Tiling t : kShapes) {
    std::map<bool, std::multimap<double, Tiling>> kinds;
    for (t.halo_axes = 0; t.halo_axes <= 1; ++t.halo_axes) {
      for (t.split_k = 1; t.split_k <= 8; t.split_k *= 2) {
        const int64_t unsplit_blocks = t.blocks(problem.conv).evaluate(request.sizes) / t.split_k;
        if (t.split_k > 1 && unsplit_blocks >= target.multiprocessors) break;
        for (t.stages = 2; t.stages <= 8; ++t.stages) {
          if (fits(t, problem, request.kernel_builder))
            kinds[t.split_k > 1].emplace(estimate(t, problem.conv, epilogue, request.sizes, target), t);
        }
      }
    }
    for (const auto& [splits, kind] : kinds) {
      const auto& [cycles, best] = *kind.begin();
      const int64_t rounds =
          ceil_div(best.blocks(problem.conv).evaluate(request.sizes), 2 * int64_t{target.multiprocessors});
      ranked.emplace(cycles, TiledConv<Tiling>{&problem, best, inlines_row_terms(problem, rounds)});
    }
  }
  return best_configs(ranked, request.kernel_builder.breadth(5), name_of_tiling);
}

std::vector<Config> gather_configs(const Match& match, const ConfigRequest& request) {
  return conv_configs(match, request, tile_for_gather);
}

Launches emit_gather(const Match&, const Config& config, KernelBuilder& kernel_builder) {
  const auto& [problem, tiling, inlines_terms] = config.as<TiledConv<Tiling>>();
  Launches launches;
  const ConvProblem rest = prepared(*problem, inlines_terms, launches, kernel_builder);
  append(launches, instantiate(rest, tiling, kernel_builder));
  return launches;
}

}  // namespace

extern const KernelTemplate kGatherConv{"gather_conv", match_gather, gather_configs, emit_gather};

}  // namespace ingot::cuda
