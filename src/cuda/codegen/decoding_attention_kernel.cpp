// The row of kernels/decoding_attention.cuh.
#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/attention_tiles.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kQueries = 16, kStages = 2;

struct DecodingTiling {
  int64_t warps, keys;
  int64_t cluster = 1, parts = 1;

  std::string name() const {
    const std::string split = cluster > 1 ? fmt::format(", split keys {} in a cluster", cluster)
                              : parts > 1 ? fmt::format(", split keys {}", parts)
                                          : "";
    return fmt::format("decoding attention, {} warps of {} keys{}", warps, keys, split);
  }
};

int64_t tile_columns(const Attention& attention) { return round_up(attention.v.shape.back().range().hi, 16); }

Expr tiles_of(const Attention& attention) {
  return attention.heads() * ((attention.queries() + kQueries - 1) / kQueries);
}

int64_t shared_bytes(const Attention& attention, const DecodingTiling& t) {
  const int64_t columns = tile_columns(attention), rows = kQueries * (columns + 4) * 4;
  return t.warps * std::max(tile_bytes(attention, kQueries, kStages * t.keys, columns), rows) +
         (t.cluster > 1 ? rows : 0) + 8;
}

std::vector<Config> decoding_configs(const Match& match, const ConfigRequest& request) {
  constexpr int64_t kMostColumns = 256, kLeastKeys = 32;
  constexpr int64_t kMostCluster = 8, kMostParts = 64;
  constexpr int64_t kMergeRounds = 4;  // of a warp, that take as long as a kernel that merges parts; estimate
  const auto& attention = match.as<Attention>();
  const KernelBuilder& kernel_builder = request.kernel_builder;
  const Target& target = kernel_builder.target;
  const int64_t keys = attention.keys().evaluate(request.sizes), tiles = tiles_of(attention).evaluate(request.sizes);
  if (!can_tile(attention) || attention.queries().evaluate(request.sizes) > kQueries ||
      attention.keys().range().hi < kLeastKeys || tile_columns(attention) > kMostColumns) {
    return {};
  }
  std::multimap<double, DecodingTiling> ranked;
  const auto offer = [&](const DecodingTiling& t) {
    const auto is_same = [&](const auto& entry) { return entry.second.name() == t.name(); };
    if (shared_bytes(attention, t) <= target.shared_bytes_for(1) && std::ranges::none_of(ranked, is_same))
      ranked.emplace(ranked.size(), t);
  };
  for (auto [t, resident] : {std::pair{DecodingTiling{8, 16}, 1}, {{4, 32}, 2}, {{4, 16}, 2}}) {
    while (t.warps > 1 && shared_bytes(attention, t) > target.shared_bytes_for(2)) t.warps /= 2;
    // So many blocks share a head: enough to fill the GPU, if most warps still have keys.
    const int64_t rounds = ceil_div(keys, t.warps * t.keys);
    const int64_t wanted =
        std::min(resident * int64_t{target.multiprocessors} / std::max<int64_t>(tiles, 1), 2 * rounds);
    const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(wanted, 1, kMostParts)));
    const int64_t cluster = target.has_wgmma() ? std::min(parts, kMostCluster) : 1;
    if (rounds / cluster - rounds / parts > kMergeRounds && has_room_for_parts(attention, parts, kernel_builder))
      offer({t.warps, t.keys, 1, parts});
    offer({t.warps, t.keys, cluster});
  }
  return attention_configs(ranked, kernel_builder.breadth(2), attention);
}

Launches emit_decoding(const Match& match, const Config& config, KernelBuilder& kernel_builder) {
  const auto& attention = match.as<Attention>();
  const auto& t = config.as<DecodingTiling>();
  Launches launches;
  KernelSource source(kernel_builder);
  print_tiles(attention, t.keys, source, launches, kernel_builder);
  source.constant("kRunsAhead", int{kernel_builder.may_run_ahead(attention.q.buffer)});
  source.constant("kWarps", t.warps);
  source.constant("kRowTiles", 1);
  source.constant("kStages", kStages);
  source.constant("kCluster", t.cluster);
  source.constant("kTileColumns", tile_columns(attention));
  source.constant("kSharedBytes", shared_bytes(attention, t));
  source.constant("kLanes", print_program("finish", attention.epilogue, 4, Printer::Stores::Made, source));
  const Launches merge = print_parts(attention, t.parts, source, kernel_builder);
  launches.emplace_back(source.finish({.function = "decoding_attention",
                                       .blocks = tiles_of(attention) * t.cluster * t.parts,
                                       .threads = static_cast<int>(32 * t.warps),
                                       .shared_bytes = static_cast<int>(shared_bytes(attention, t)),
                                       .cluster = static_cast<int>(t.cluster)},
                                      "decoding_attention.cuh", "DecodingAttention<Problem>::run(p)"));
  append(launches, merge);
  return launches;
}

}  // namespace

extern const KernelTemplate kDecodingAttention{"decoding attention", match_attention, decoding_configs, emit_decoding};

}  // namespace ingot::cuda
