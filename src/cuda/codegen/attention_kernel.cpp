// The row of kernels/attention.cuh.
#include <algorithm>

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/attention_tiles.h"

namespace ingot::cuda {
namespace {

struct AttentionTiling {
  static constexpr int64_t kMostColumns = 192;  // of the values, whose sums a warp holds in registers

  AttentionTiling(const Attention& attention, int warps, int row_tiles, int keys)
      : warps(warps),
        row_tiles(row_tiles),
        keys(keys),
        stages(attention.keys().range().hi > keys ? 2 : 1),
        depth(attention.q.shape.back().range().hi),
        columns(attention.v.shape.back().range().hi),
        column_tiles(ceil_div(columns, kMostColumns)),
        tile_columns(round_up(ceil_div(columns, column_tiles), 16)) {
    shared_bytes = tile_bytes(attention, rows(), stages * keys, tile_columns);
  }

  int64_t rows() const { return 16 * warps * row_tiles; }
  std::string name() const {
    const std::string split = parts > 1 ? fmt::format(", split keys {}", parts) : "";
    return fmt::format("mma attention {}x{}, {} warps{}", rows(), keys, warps, split);
  }
  int64_t sums() const { return row_tiles * (keys + tile_columns) / 2; }
  Expr blocks(const Attention& a) const {
    return a.heads() * ((a.queries() + rows() - 1) / rows()) * column_tiles * parts;
  }

  int64_t warps, row_tiles, keys, stages, depth, columns, column_tiles, tile_columns, shared_bytes;
  int64_t parts = 1;  // of the keys
};

// Clock cycles, roughly. A row tile more shares the reading of the keys and values, and a warp more their copying.
double estimate(const AttentionTiling& t, const Attention& attention, const Sizes& sizes, const Target& target) {
  // All are estimates. An item is one channel of a key or a value.
  constexpr int64_t kOtherRegisters = 72;  // of a thread, beside its sums
  constexpr int64_t kMultipliedItemsPerCycle = 96, kCopiedItemsPerCycle = 32;
  constexpr int64_t kSoftmaxCyclesPerKey = 2, kRescaledColumnsPerCycle = 4, kShuffleCycles = 16;  // for 16 rows
  constexpr int64_t kBlockStartCycles = 1500, kTileLatencyCycles = 200, kMergeCycles = 3500;
  constexpr int64_t kLoneWarpFactor = 2;  // on a warp's cycles, when no other hides its latencies

  const int64_t blocks = ceil_div(t.blocks(attention).evaluate(sizes), target.multiprocessors);
  const int64_t tiles = ceil_div(attention.keys().evaluate(sizes), t.keys * t.parts), width = t.depth + t.tile_columns;
  const int64_t room = std::min(target.blocks_by_memory(t.shared_bytes),
                                Target::blocks_by_registers(t.warps, t.sums() + kOtherRegisters));
  const int64_t together = std::clamp<int64_t>(room, 1, std::max<int64_t>(blocks, 1));
  const int64_t softmax = kSoftmaxCyclesPerKey * t.keys + t.tile_columns / kRescaledColumnsPerCycle + kShuffleCycles;
  const int64_t warp = t.keys * width * (t.row_tiles + 1) / kMultipliedItemsPerCycle + t.row_tiles * softmax;
  const int64_t tile = t.warps * warp + t.keys * width / kCopiedItemsPerCycle;
  const int64_t latency = kBlockStartCycles + tiles * (kTileLatencyCycles + kLoneWarpFactor * warp);
  return static_cast<double>(blocks * tiles * tile + ceil_div(blocks, together) * latency +
                             (t.parts > 1 ? kMergeCycles : 0));
}

Launches emit_attention(const Match& match, const Config& config, KernelBuilder& kernel_builder) {
  const auto& attention = match.as<Attention>();
  const auto& t = config.as<AttentionTiling>();
  Launches launches;
  KernelSource source(kernel_builder);
  print_tiles(attention, t.keys, source, launches, kernel_builder);
  source.constant("kWarps", t.warps);
  source.constant("kRowTiles", t.row_tiles);
  source.constant("kStages", t.stages);
  source.constant("kTileColumns", t.tile_columns);
  source.constant("kSharedBytes", t.shared_bytes);
  source.constant("kLanes", print_program("finish", attention.epilogue, 2, Printer::Stores::Made, source));
  const Launches merge = print_parts(attention, t.parts, source, kernel_builder);
  launches.emplace_back(source.finish({.function = "attention",
                                       .blocks = t.blocks(attention),
                                       .threads = static_cast<int>(32 * t.warps),
                                       .shared_bytes = static_cast<int>(t.shared_bytes)},
                                      "attention.cuh", "Attention<Problem>::run(p)"));
  append(launches, merge);
  return launches;
}

std::vector<Config> mma_attention_configs(const Match& match, const ConfigRequest& request) {
  const auto& attention = match.as<Attention>();
  const Target& target = request.kernel_builder.target;
  if (!can_tile(attention)) return {};
  // A thread's registers for its sums and periodic loads, without spills; estimates.
  const int64_t most_sums = runs_programs(attention, request.kernel_builder) ? 144 : 160;
  constexpr int64_t kMostParts = 64;
  const int64_t all_keys = attention.keys().evaluate(request.sizes);
  // Keys are split where tiles of 64 queries would leave a fifth of the multiprocessors idle.
  const int64_t tiles = (attention.heads() * ((attention.queries() + 63) / 64)).evaluate(request.sizes);
  const int64_t most_parts = 5 * tiles < 4 * int64_t{target.multiprocessors} ? kMostParts : 1;
  std::multimap<double, AttentionTiling> ranked, divided;
  for (const int keys : {16, 32, 64, 128}) {
    for (const auto& [warps, row_tiles] : {std::pair{1, 1}, {2, 1}, {4, 1}, {4, 2}, {8, 1}}) {
      AttentionTiling t(attention, warps, row_tiles, keys);
      const int64_t periodic = std::ssize(periodic_loads(attention, keys)) * row_tiles * keys / 4;
      if (t.sums() + periodic > most_sums || t.shared_bytes > target.shared_bytes_for(1)) continue;
      ranked.emplace(estimate(t, attention, request.sizes, target), t);
      for (t.parts = 2; t.parts <= std::min(most_parts, all_keys / keys); t.parts *= 2) {
        if (has_room_for_parts(attention, t.parts, request.kernel_builder))
          divided.emplace(estimate(t, attention, request.sizes, target), t);
      }
    }
  }
  if (!ranked.empty()) divided.erase(divided.lower_bound(ranked.begin()->first), divided.end());
  // Beside wgmma it wins only by splitting many keys, or on few keys with a narrow head. Estimates.
  constexpr int64_t kManyKeys = 512, kNarrowHead = 64;
  const bool has_rival = request.rivals == ConfigRequest::Rivals::Kernel;
  if (has_rival && all_keys < kManyKeys) divided.clear();
  const bool is_outclassed = has_rival && (all_keys >= kManyKeys || attention.q.shape.back().range().hi > kNarrowHead);
  std::vector<Config> configs = attention_configs(divided, request.kernel_builder.breadth(2), attention);
  append(configs, attention_configs(ranked, request.kernel_builder.breadth(is_outclassed ? 1 : 4), attention));
  return configs;
}

}  // namespace

extern const KernelTemplate kAttention{"attention", match_attention, mma_attention_configs, emit_attention};

}  // namespace ingot::cuda
