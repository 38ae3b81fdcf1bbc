// The row of kernels/attention.cuh.
#include <algorithm>

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/attention_match.h"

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
    const auto item_bytes = static_cast<int64_t>(size_of(attention.q.storage));
    const int64_t key_pitch = round_up(depth * item_bytes, 32) + 16, value_pitch = tile_columns * item_bytes + 16;
    shared_bytes = rows() * key_pitch + stages * keys * (key_pitch + value_pitch);
  }

  int64_t rows() const { return 16 * warps * row_tiles; }
  std::string name() const { return fmt::format("mma attention {}x{}, {} warps", rows(), keys, warps); }
  int64_t sums() const { return row_tiles * (keys + tile_columns) / 2; }
  Expr blocks(const Attention& a) const { return a.heads() * ((a.queries() + rows() - 1) / rows()) * column_tiles; }

  int64_t warps, row_tiles, keys, stages, depth, columns, column_tiles, tile_columns, shared_bytes;
};

// Clock cycles, roughly. A row tile more shares the reading of the keys and values, and a warp more their copying.
double estimate(const AttentionTiling& t, const Attention& attention, const Sizes& sizes, const Target& target) {
  // All are estimates. An item is one channel of a key or a value.
  constexpr int64_t kOtherRegisters = 72;  // of a thread, beside its sums
  constexpr int64_t kMultipliedItemsPerCycle = 96, kCopiedItemsPerCycle = 32;
  constexpr int64_t kSoftmaxCyclesPerKey = 2, kRescaledColumnsPerCycle = 4, kShuffleCycles = 16;  // for 16 rows
  constexpr int64_t kBlockStartCycles = 1500, kTileLatencyCycles = 200;
  constexpr int64_t kLoneWarpFactor = 2;  // on a warp's cycles, when no other hides its latencies

  const int64_t blocks = ceil_div(t.blocks(attention).evaluate(sizes), target.multiprocessors);
  const int64_t tiles = ceil_div(attention.keys().evaluate(sizes), t.keys), width = t.depth + t.tile_columns;
  const int64_t room = std::min(target.blocks_by_memory(t.shared_bytes),
                                Target::blocks_by_registers(t.warps, t.sums() + kOtherRegisters));
  const int64_t together = std::clamp<int64_t>(room, 1, std::max<int64_t>(blocks, 1));
  const int64_t softmax = kSoftmaxCyclesPerKey * t.keys + t.tile_columns / kRescaledColumnsPerCycle + kShuffleCycles;
  const int64_t warp = t.keys * width * (t.row_tiles + 1) / kMultipliedItemsPerCycle + t.row_tiles * softmax;
  const int64_t tile = t.warps * warp + t.keys * width / kCopiedItemsPerCycle;
  const int64_t latency = kBlockStartCycles + tiles * (kTileLatencyCycles + kLoneWarpFactor * warp);
  return static_cast<double>(blocks * tiles * tile + ceil_div(blocks, together) * latency);
}

// Adds `name(head, row)` and `name_stride()`.
void print_operand(const std::string& name, const View& view, const Attention& attention, KernelSource& source) {
  const size_t row_axis = view.shape.size() - 2;
  const Expr row = loops::Axis{1, view.shape[row_axis]}.index(), stride = view.strides[row_axis];
  source.add(fmt::format(
      "INLINE const Element* {0}(Index i0, Index i1) const {{ return static_cast<const Element*>({1}) + ({2}); }}\n"
      "INLINE Index {0}_stride() const {{ return {3}; }}\n",
      name, source.pointer(view.buffer),
      source.index(head_start(view, attention.logits.axes[0].index()) + row * stride), source.index(stride)));
}

Launches emit_attention(const Match& match, const Config& config, KernelBuilder& kernel_builder) {
  const auto& attention = match.as<Attention>();
  const auto& t = config.as<AttentionTiling>();
  Launches launches;
  KernelSource source(kernel_builder);
  source.add(fmt::format("using Element = {};\n", storage_type(attention.q.storage)));
  const TokenRows rows = in_token_rows(attention, launches, kernel_builder);
  print_operand("q", rows.q, attention, source);
  print_operand("k", rows.k, attention, source);
  print_operand("v", rows.v, attention, source);
  source.extents("queries", {attention.queries()});
  source.extents("keys", {attention.keys()});
  print_spans(attention, source, launches, kernel_builder);
  source.constant("kWarps", t.warps);
  source.constant("kRowTiles", t.row_tiles);
  source.constant("kKeys", t.keys);
  source.constant("kWholeTiles", int{attention.keys().divisor() % t.keys == 0});
  source.constant("kStages", t.stages);
  source.constant("kDepth", t.depth);
  source.constant("kColumns", t.columns);
  source.constant("kTileColumns", t.tile_columns);
  source.constant("kSharedBytes", t.shared_bytes);
  const int run = std::max(lanes_along(attention.logits.axes[2], t.keys >= 32 ? 8 : 4).count, 2);
  source.constant("kRun", run);
  print_program("logits", attention.logits, run, Printer::Stores::Captured, source);
  source.constant("kKeyLanes", print_program("weights", attention.weights, run, Printer::Stores::Captured, source));
  source.constant("kLanes", print_program("finish", attention.epilogue, 2, Printer::Stores::Made, source));
  launches.emplace_back(source.finish({.function = "attention",
                                       .blocks = t.blocks(attention),
                                       .threads = static_cast<int>(32 * t.warps),
                                       .shared_bytes = static_cast<int>(t.shared_bytes)},
                                      "attention.cuh", "Attention<Problem>::run(p)"));
  return launches;
}

std::vector<Config> mma_attention_configs(const Match& match, const ConfigRequest& request) {
  const auto& attention = match.as<Attention>();
  const Target& target = request.kernel_builder.target;
  if (!can_tile(attention)) return {};
  constexpr int64_t kMostSums = 144;  // registers of a thread, without spills; estimate
  std::multimap<double, AttentionTiling> ranked;
  for (const int keys : {16, 32, 64, 128}) {
    for (const auto& [warps, row_tiles] : {std::pair{1, 1}, {2, 1}, {4, 1}, {4, 2}, {8, 1}}) {
      const AttentionTiling t(attention, warps, row_tiles, keys);
      if (t.sums() <= kMostSums && t.shared_bytes <= target.shared_bytes_for(1))
        ranked.emplace(estimate(t, attention, request.sizes, target), t);
    }
  }
  // Beside wgmma it seldom wins, unless the keys are few.
  constexpr int64_t kFewKeys = 512;  // estimate
  const bool is_outclassed =
      request.rivals == ConfigRequest::Rivals::Kernel && attention.keys().evaluate(request.sizes) >= kFewKeys;
  return attention_configs(ranked, request.kernel_builder.breadth(is_outclassed ? 1 : 4), attention);
}

}  // namespace

extern const KernelTemplate kAttention{"attention", match_attention, mma_attention_configs, emit_attention};

}  // namespace ingot::cuda
