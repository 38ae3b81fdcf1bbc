// The row of kernels/stem.cuh.
#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/programs.h"
#include "cuda/codegen/prologue.h"

namespace ingot::cuda {
namespace {

// A convolution of very few channels, as a network's first is, with the neighbours that the kernel takes in.
struct Stem {
  std::vector<Piece> input;  // one
  const ConvTask* conv = nullptr;
  const LoopTask* pool = nullptr;
};

bool is_channels_last(const View& view) {
  const std::vector<Expr> dense = dense_strides(view.shape, channels_last(view.shape.size()));
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != dense[axis]) return false;
  }
  return true;
}

// 16 bytes of K: one part of the cell that lies `cell` cells to the right, under the taps of one row.
struct Chunk {
  int64_t part, row, cell;
};

struct Geometry {
  explicit Geometry(const Stem& stem)
      : has_depth(stem.conv->conv.axes.size() == 3),
        depth(has_depth ? stem.conv->conv.axes[0] : WindowAxis{}),
        window{stem.conv->conv.axes.end()[-2], stem.conv->conv.axes.back()},
        storage(stem.conv->x.storage),
        channels(stem.conv->x.shape[1].range().hi * depth.size),
        columns(stem.conv->weights.shape[0].range().hi),
        part_items(16 / static_cast<int64_t>(size_of(storage))),
        parts(ceil_div(window[1].stride * channels, part_items)),
        cells(ceil_div(window[1].size, window[1].stride)),
        pooled(stem.pool != nullptr) {
    if (pooled) pool = {stem.pool->pool->window.axes[2], stem.pool->pool->window.axes[3]};
    for (int axis = 0; axis < 2; ++axis) {
      extent[axis] = window[axis].positions(stem.conv->x.shape.end()[axis - 2]);
      final_extent[axis] = pool[axis].positions(extent[axis]);
    }
    frames = has_depth ? depth.positions(stem.conv->x.shape[2]) : 1;
    images = stem.conv->x.shape[0] * frames;
    // In the order of their addresses, since a descriptor's step from one chunk to the next cannot be negative.
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t phase = 0; phase < window[0].stride; ++phase) {
        for (int64_t row = phase; row < window[0].size; row += window[0].stride) {
          for (int64_t cell = 0; cell < cells; ++cell) chunks.push_back({part, row, cell});
        }
      }
    }
  }

  int64_t packed_columns() const { return round_up(columns, 32); }
  int64_t packed_chunks() const { return round_up(std::ssize(chunks), 2); }

  bool has_depth;
  WindowAxis depth;  // its taps count as channels, and its outputs as images
  std::array<WindowAxis, 2> window, pool;
  DType storage;
  int64_t channels, columns, part_items, parts, cells;
  bool pooled;
  Expr frames, images;
  std::array<Expr, 2> extent, final_extent;
  std::vector<Chunk> chunks;
};

struct Tile {
  Tile(const Geometry& g, int64_t final_height, int64_t final_width)
      : final_height(final_height),
        final_width(final_width),
        height((final_height - 1) * g.pool[0].stride + g.pool[0].size),
        width((final_width - 1) * g.pool[1].stride + g.pool[1].size),
        pitch(width + g.cells - 1),
        rows(round_up(height * pitch, 64)),
        plane_cells(rows + (g.window[0].size - 1) / g.window[0].stride * pitch + g.cells),
        shared_bytes(16 * (g.packed_chunks() * g.packed_columns() + g.parts * g.window[0].stride * plane_cells + 1 +
                           (g.pooled ? height * width * g.packed_columns() / g.part_items : 0))) {}

  Expr count(const Geometry& g) const {
    return (g.final_extent[0] + final_height - 1) / final_height *
           ((g.final_extent[1] + final_width - 1) / final_width);
  }

  int64_t final_height, final_width, height, width, pitch, rows, plane_cells, shared_bytes;
};

// How a GPU runs a tile.
struct WarpLayout {
  WarpLayout(const Geometry& g, const Tile& tile, const Target& target) {
    const bool is_narrow = g.packed_columns() <= 64;
    const int most = is_narrow && target.has_wgmma() ? 3 : 2;  // by registers
    resident_blocks = std::clamp(static_cast<int>(target.blocks_by_memory(tile.shared_bytes)), 1, most);
    if (target.has_wgmma()) return;
    // A warp loads the weights into registers, which takes longer than multiplying 16 rows by them.
    if (is_narrow) warp_tiles = 2;
    if (resident_blocks == 1) threads = 512;
  }

  int64_t rows() const { return threads / 2 * warp_tiles; }

  int resident_blocks, threads = 256, warp_tiles = 1;
};

Tensor packed_weights(const Geometry& g, const Tensor& weights) {
  const Tensor rounded = for_tensor_cores(weights);
  const size_t item_bytes = size_of(g.storage);
  Tensor packed(DType::U8, {g.packed_chunks(), g.packed_columns(), 16});
  std::memset(packed.data(), 0, packed.bytes());
  std::byte* to = packed.data();
  for (const Chunk& chunk : g.chunks) {
    for (int64_t row = 0; row < g.packed_columns(); ++row) {
      for (int64_t item = chunk.part * g.part_items; item < (chunk.part + 1) * g.part_items; ++item, to += item_bytes) {
        const int64_t pixel = item / g.channels, tap = chunk.cell * g.window[1].stride + pixel,
                      column = channel_in_row(row);
        if (pixel >= g.window[1].stride || tap >= g.window[1].size || column >= g.columns) continue;
        const int64_t from =
            ((column * g.channels + item % g.channels) * g.window[0].size + chunk.row) * g.window[1].size + tap;
        std::memcpy(to, rounded.data() + from * item_bytes, item_bytes);
      }
    }
  }
  return packed;
}

void print_tile(const Geometry& g, const Tile& tile, const WarpLayout& layout, KernelSource& source) {
  source.add(fmt::format("using Element = {};\n", storage_type(g.storage)));
  for (const auto& [name, value] :
       std::initializer_list<std::pair<std::string_view, int64_t>>{{"kChannels", g.channels},
                                                                   {"kHasDepth", int{g.has_depth}},
                                                                   {"kDepthTaps", g.depth.size},
                                                                   {"kDepthStride", g.depth.stride},
                                                                   {"kDepthBefore", g.depth.before.evaluate({})},
                                                                   {"kWarpTiles", layout.warp_tiles},
                                                                   {"kParts", g.parts},
                                                                   {"kTapsDown", g.window[0].size},
                                                                   {"kChunks", g.packed_chunks()},
                                                                   {"kTileColumns", g.packed_columns()},
                                                                   {"kPooled", int{g.pooled}},
                                                                   {"kFinalHeight", tile.final_height},
                                                                   {"kFinalWidth", tile.final_width},
                                                                   {"kTileHeight", tile.height},
                                                                   {"kTileWidth", tile.width},
                                                                   {"kPitch", tile.pitch},
                                                                   {"kPlaneCells", tile.plane_cells},
                                                                   {"kThreads", layout.threads},
                                                                   {"kSharedBytes", tile.shared_bytes}}) {
    source.constant(name, value);
  }
  source.table("stride", {g.window[0].stride, g.window[1].stride});
  source.table("before", evaluate({g.window[0].before, g.window[1].before}, {}));
  source.table("pool_size", {g.pool[0].size, g.pool[1].size});
  source.table("pool_stride", {g.pool[0].stride, g.pool[1].stride});
  source.table("pool_before", evaluate({g.pool[0].before, g.pool[1].before}, {}));
  source.extents("frames", {g.frames});
  source.extents("extent", {g.extent[0], g.extent[1]});
  source.extents("final_extent", {g.final_extent[0], g.final_extent[1]});

  std::vector<int64_t> starts;
  for (const Chunk& chunk : g.chunks) {
    const int64_t step = g.window[0].stride, plane = chunk.part * step + chunk.row % step;
    starts.push_back(plane * tile.plane_cells + chunk.row / step * tile.pitch + chunk.cell);
  }
  if (starts.size() % 2 != 0) starts.push_back(starts.back() + 1);  // its weights are zero
  source.table("chunk_at", starts);
}

Launches emit_stem(const Match& match, const Config& config, KernelBuilder& kernel_builder) {
  const auto& stem = match.as<Stem>();
  const auto& tile = config.as<Tile>();
  const Geometry g(stem);
  const BufferId weights = kernel_builder.repack(stem.conv->weights.buffer,
                                                 fmt::format("stem {} {}", g.window[0].stride, g.window[1].stride),
                                                 [&](const Tensor& plain) { return packed_weights(g, plain); });
  KernelSource source(kernel_builder);
  source.accessor("weights", weights);
  if (g.pooled) source.accessor("pooled", stem.pool->pool->y.buffer);
  source.add(fmt::format("using Pooled = {};\n", storage_type(g.pooled ? stem.pool->pool->y.storage : g.storage)));
  const WarpLayout layout(g, tile, kernel_builder.target);
  print_tile(g, tile, layout, source);
  print_prologue(stem.input, stem.conv->x, 1, source);
  print_epilogue(as_matrix(stem.conv->epilogue),
                 {.stores = g.pooled ? Printer::Stores::Captured : Printer::Stores::Made}, source);
  return {source.finish({.function = "stem",
                         .blocks = g.images * tile.count(g),
                         .threads = layout.threads,
                         .shared_bytes = static_cast<int>(tile.shared_bytes)},
                        "stem.cuh", "Stem<Problem>::run(p)", layout.resident_blocks)};
}

bool is_plain_window(const WindowAxis& window) {
  return window.dilation == 1 && window.before.is_constant() && window.after.is_constant();
}

bool is_stem(const ConvTask& conv, const KernelBuilder& kernel_builder) {
  const std::optional<Dims> weights = constant_dims(conv.weights.shape);
  const std::vector<WindowAxis>& axes = conv.conv.axes;
  // Volumes at a stride of 1 have a template of their own.
  const bool has_rank = axes.size() == 2 || (axes.size() == 3 && axes.back().stride > 1);
  if (!weights || conv.x.is_quantized || !kernel_builder.is_constant(conv.weights.buffer) || conv.conv.transposed ||
      conv.conv.groups != 1 || !has_rank || !std::ranges::all_of(axes, is_plain_window) ||
      element_count(*weights) == 0 || !conv.x.shape[1].is_constant() || weights->at(1) > 4 ||
      product(std::span(conv.x.shape).subspan(2)).range().lo < 1) {
    return false;
  }
  const Geometry g({.conv = &conv});
  return g.columns <= 128 && g.window[0].stride * g.parts <= 16 && g.chunks.size() <= 96 &&
         g.packed_chunks() * g.packed_columns() * 16 <= kernel_builder.target.shared_bytes / 2 &&
         (g.images * g.extent[0] * g.extent[1]).range().hi < INT32_MAX;
}

// Whether the task does nothing but max-pool the convolution's output.
bool is_stem_pool(const LoopTask& task, const ConvTask& conv) {
  if (!task.pool || task.pool->window.combine != Fn::Max || task.pool->window.axes.size() != 4) return false;
  const auto& [window, x, y] = *task.pool;
  const auto is_small = [](const WindowAxis& axis) {
    return is_plain_window(axis) && axis.size <= 3 && axis.stride <= 3;
  };
  return window.axes[0] == WindowAxis{} && window.axes[1] == WindowAxis{} && is_small(window.axes[2]) &&
         is_small(window.axes[3]) && (x.storage == conv.x.storage || x.is_quantized) && y.storage == x.storage &&
         is_channels_last(x) && is_channels_last(y) &&
         dense_output(conv.epilogue) == loops::Operand{x.buffer, x.storage} &&
         extents_of(conv.epilogue.axes) == Shape{x.shape[0], x.shape[2], x.shape[3], x.shape[1]} &&
         x.shape[1].divisor() % 8 == 0;
}

std::optional<Match> match_stem(const Site& site, const KernelBuilder& kernel_builder) {
  const auto* conv = site.work<ConvTask>();
  if (conv == nullptr || !is_whole(conv->x) || !kernel_builder.takes_templates(site.task()) ||
      !is_stem(*conv, kernel_builder))
    return std::nullopt;
  std::span<const Task> before = prologue_of(site);
  if (pieces_of(before, conv->x).size() != 1) before = {};
  const LoopTask* next = site.next_loops();
  const bool pooled = next != nullptr && is_stem_pool(*next, *conv) &&
                      site.uses.is_private(next->pool->x.buffer, site.tasks.subspan(site.at, 2));
  const size_t after = pooled ? 1 : 0;
  return Match{.problem = Stem{pieces_of(before, conv->x), conv, pooled ? next : nullptr},
               .before = before.size(),
               .after = after,
               .hidden = before.size() + after,
               .is_unrivalled = kernel_builder.target.has_wgmma()};
}

// Clock cycles, roughly. Staging 16 bytes of input counts as one.
double estimate(const Geometry& g, const Tile& tile, const WarpLayout& layout, const Sizes& sizes,
                const Target& target) {
  // All are estimates. A product is one row by one column by one chunk of K.
  constexpr int64_t kProductsPerCycle = 256, kEpilogueChunks = 16;  // the epilogue costs as much as so many more
  constexpr double kBlockLatencyCycles = 2500;
  constexpr double kWideBonusCycles = 1.0 / 64;  // for each column of pixels, which only breaks ties

  const int64_t tiles = g.images.evaluate(sizes) * tile.count(g).evaluate(sizes);
  const auto count = static_cast<double>(ceil_div(tiles, target.multiprocessors));
  const int64_t products =
      round_up(tile.rows, layout.rows()) * (g.packed_chunks() + kEpilogueChunks) * g.packed_columns();
  const int64_t work = products / kProductsPerCycle + g.window[0].stride * tile.plane_cells * g.parts;
  return count * static_cast<double>(work) + kBlockLatencyCycles * std::max(count / layout.resident_blocks, 1.0) -
         static_cast<double>(tile.final_width) * kWideBonusCycles;
}

std::vector<Config> stem_configs(const Match& match, const ConfigRequest& request) {
  constexpr int64_t kMostStaged = 48;  // input values in a thread's registers; estimate
  const Geometry g(match.as<Stem>());
  const Target& target = request.kernel_builder.target;
  // The best tile for each number of resident blocks and each count of row tiles.
  std::map<std::pair<int, int64_t>, std::pair<double, Tile>> best;
  for (int64_t height = 1; height <= 32; ++height) {
    for (int64_t width = 1; width <= 64; ++width) {
      const Tile tile(g, height, width);
      const WarpLayout layout(g, tile, target);
      const int64_t staged = ceil_div(g.window[0].stride * tile.plane_cells, layout.threads) * g.parts * g.part_items;
      if (tile.shared_bytes > target.shared_bytes_for(1) || (staged > kMostStaged && height * width > 1)) continue;
      const double cycles = estimate(g, tile, layout, request.sizes, target);
      const auto [entry, added] =
          best.try_emplace({layout.resident_blocks, round_up(tile.rows, layout.rows())}, cycles, tile);
      if (cycles < entry->second.first) entry->second = {cycles, tile};
    }
  }
  std::multimap<double, Tile> ranked;
  for (const auto& [kind, entry] : best) ranked.insert(entry);
  return best_configs(ranked, request.kernel_builder.breadth(3), [&](const Tile& tile) {
    return fmt::format("{} stem {}x{}", target.tensor_instruction(), tile.height, tile.width);
  });
}

}  // namespace

extern const KernelTemplate kStem{"stem", match_stem, stem_configs, emit_stem};

}  // namespace ingot::cuda
