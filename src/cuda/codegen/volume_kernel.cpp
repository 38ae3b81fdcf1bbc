// The row of kernels/volume.cuh.
#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/loop_kernel.h"
#include "cuda/codegen/prologue.h"
#include "cuda/codegen/reductions.h"

namespace ingot::cuda {
namespace {

// A 3D convolution, with the neighbours that the kernel takes in.
struct Volume {
  std::vector<Piece> pieces;
  const ConvTask* conv;
  const loops::Program* moments;  // null, or a program that `takes_moments_of` the convolution
};

// One way to lay a convolution out in shared memory.
struct VolumeTiling {
  VolumeTiling(const ConvTask& conv, int row_bytes, int patches_down, int patches_across, const Target& target)
      : conv(&conv), row_bytes(row_bytes), patches_down(patches_down), patches_across(patches_across) {
    const std::vector<WindowAxis>& axes = conv.conv.axes;
    const int64_t weight_bytes = chunks() * taps() * 32 * row_bytes, others = weight_bytes + 2048 + 256;
    const int64_t stage_bytes = round_up(voxels(axes) * row_bytes, 512);
    stages = std::min<int64_t>((target.shared_bytes_for(1) - others) / stage_bytes, 8);
    if (!target.has_wgmma()) {
      producers = patches_down * patches_across * axes[0].size > 8 ? 1 : 2;
      stages = std::min<int64_t>(stages, 4) / producers * producers;
    }
    shared_bytes = others + stages * stage_bytes;
  }

  int64_t voxels(const std::vector<WindowAxis>& axes) const {
    return (8 * patches_down + axes[1].size - 1) * (8 * patches_across + axes[2].size - 1);
  }
  int64_t channels() const { return conv->weights.shape[1].range().hi; }
  int64_t columns() const { return conv->weights.shape[0].range().hi; }
  int64_t chunk_channels() const { return row_bytes / static_cast<int64_t>(size_of(conv->x.storage)); }
  int64_t chunks() const { return ceil_div(channels(), chunk_channels()); }
  int64_t taps() const { return conv->conv.axes[0].size * conv->conv.axes[1].size * conv->conv.axes[2].size; }
  Expr extent(int axis) const { return conv->epilogue.axes[1 + axis].extent; }
  Expr planes() const {
    return extent(0) * ((extent(1) + 8 * patches_down - 1) / (8 * patches_down)) *
           ((extent(2) + 8 * patches_across - 1) / (8 * patches_across));
  }
  /// The blocks that divide one image's planes, for one tile of columns.
  Expr shares(const Target& target) const {
    return max(min(target.multiprocessors / (max(conv->x.shape[0], 1) * ceil_div(columns(), 32)), planes()), 1);
  }
  bool fits(std::span<const Piece> pieces) const {
    return stages >= 2 &&
           std::ranges::all_of(pieces, [&](const Piece& piece) { return piece.start % chunk_channels() == 0; });
  }

  const ConvTask* conv;
  int row_bytes, patches_down, patches_across, producers = 2;
  int64_t stages, shared_bytes;
};

// The block of columns that is finished first belongs to the last depth tap.
Tensor packed_weights(const VolumeTiling& tiling, const Tensor& weights) {
  const int64_t depth = tiling.conv->conv.axes[0].size, plane = tiling.taps() / depth, width = tiling.chunk_channels();
  const auto item_bytes = static_cast<int64_t>(size_of(weights.dtype()));
  const Tensor rounded = for_tensor_cores(weights);
  const int64_t rows = round_up(tiling.columns(), 32) * tiling.chunks() * tiling.taps();
  Tensor packed(DType::U8, {rows, tiling.row_bytes});
  std::memset(packed.data(), 0, packed.bytes());
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t block = row / 32, slice = block / tiling.taps(), chunk = slice % tiling.chunks();
    const int64_t tap = (depth - 1 - block % depth) * plane + block / depth % plane;
    const int64_t column = slice / tiling.chunks() * 32 + channel_in_row(row % 32);
    for (int64_t k = 0; k < width && chunk * width + k < tiling.channels() && column < tiling.columns(); ++k) {
      const int64_t from = (column * tiling.channels() + chunk * width + k) * tiling.taps() + tap;
      std::memcpy(packed.data() + row * tiling.row_bytes + ((k * item_bytes) ^ row_swizzle(row, tiling.row_bytes)),
                  rounded.data() + from * item_bytes, item_bytes);
    }
  }
  return packed;
}

void print_tiling(const VolumeTiling& tiling, std::span<const Piece> pieces, KernelSource& source) {
  const std::vector<WindowAxis>& axes = tiling.conv->conv.axes;
  source.add(fmt::format("using Element = {};\n", storage_type(tiling.conv->x.storage)));
  source.constant("kRowBytes", tiling.row_bytes);
  source.constant("kChunks", tiling.chunks());
  source.constant("kPatchesDown", tiling.patches_down);
  source.constant("kPatchesAcross", tiling.patches_across);
  source.constant("kTileColumns", 32);
  source.constant("kProducers", tiling.producers);
  source.constant("kStages", tiling.stages);
  source.constant("kSharedBytes", tiling.shared_bytes);
  source.table("taps", {axes[0].size, axes[1].size, axes[2].size});
  source.table("before", evaluate({axes[0].before, axes[1].before, axes[2].before}, {}));
  source.extents("extent", {tiling.extent(0), tiling.extent(1), tiling.extent(2)});
  source.extents("images", {tiling.conv->x.shape[0]});
  std::vector<int64_t> owners;
  for (int64_t first = 0; first < tiling.channels(); first += tiling.chunk_channels()) {
    owners.push_back(std::ranges::count_if(pieces, [&](const Piece& piece) { return piece.start <= first; }) - 1);
  }
  source.table("piece_of", owners);
}

Launches emit_volume(const Match& match, const Config& config, KernelBuilder& kernel_builder) {
  const std::vector<Piece>& pieces = match.as<Volume>().pieces;
  const loops::Program* moments = match.as<Volume>().moments;
  const auto& tiling = config.as<VolumeTiling>();
  const ConvTask& conv = *tiling.conv;
  const BufferId weights = kernel_builder.repack(
      conv.weights.buffer, fmt::format("volume {} {}", tiling.row_bytes, to_string(conv.weights.shape)),
      [&](const Tensor& plain) { return packed_weights(tiling, plain); });
  const Expr shares = tiling.shares(kernel_builder.target);
  KernelSource source(kernel_builder);
  source.accessor("weights", weights);
  source.extents("shares", {shares});
  source.constant("kMoments", int{moments != nullptr});
  print_tiling(tiling, pieces, source);
  print_prologue(pieces, conv.x, 16 / static_cast<int>(size_of(conv.x.storage)), source);
  print_epilogue(as_matrix(conv.epilogue),
                 {.stores = moments != nullptr ? Printer::Stores::Both : Printer::Stores::Made}, source);

  Launches after;
  if (moments != nullptr) {
    const Expr room = partials_bytes(*moments, kernel_builder.target.multiprocessors);
    const loops::Operand partials{kernel_builder.scratch(weights, "moments", room), DType::F32};
    source.accessor("moments", partials.buffer);
    after = loop_launches(combine_partials(*moments, partials, shares), kernel_builder);
  }
  after.insert(after.begin(), source.finish({.function = "volume",
                                             .blocks = conv.x.shape[0] * ceil_div(tiling.columns(), 32) * shares,
                                             .threads = 128 * (2 + tiling.producers),
                                             .shared_bytes = static_cast<int>(tiling.shared_bytes)},
                                            "volume.cuh", "Volume<Problem>::run(p)"));
  return after;
}

// Clock cycles, roughly.
double estimate(const VolumeTiling& tiling, const Sizes& sizes, const Target& target) {
  constexpr int64_t kRowBytesPerCycle = 2;   // of K, for a patch of 64 voxels by 32 columns; hardware, with wgmma
  constexpr int64_t kRoundBytes = 128 * 16;  // that a warpgroup stages at once; counted
  // The rest are estimates.
  constexpr int64_t kFillLatencyCycles = 600, kRoundCycles = 80, kPlaneCycles = 100;
  // Filling a stage adds one part in so many of its cycles: always, and more if there are only two stages.
  constexpr int64_t kExposedParts = 16, kExposedPartsOfTwo = 4;

  const std::vector<WindowAxis>& axes = tiling.conv->conv.axes;
  const int64_t planes =
      ceil_div(tiling.planes().evaluate(sizes), tiling.shares(target).evaluate(sizes)) + axes[0].size;
  const int64_t multiply =
      tiling.patches_down * tiling.patches_across * tiling.taps() * tiling.row_bytes / kRowBytesPerCycle;
  const int64_t fill =
      kFillLatencyCycles + ceil_div(tiling.voxels(axes) * tiling.row_bytes, kRoundBytes) * kRoundCycles;
  const int64_t stage =
      std::max(multiply, fill) + (tiling.stages == 2 ? fill / kExposedPartsOfTwo : 0) + fill / kExposedParts;
  return static_cast<double>(planes * (tiling.chunks() * stage + kPlaneCycles));
}

// Whether its windows are plain, and its weights for 32 outputs fit in shared memory.
// It looks at no buffer and no epilogue.
bool suits_volume(const ConvTask& conv, const Target& target) {
  const std::optional<Dims> weights = constant_dims(conv.weights.shape);
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.stride == 1 && axis.dilation == 1 && axis.size <= 5 && axis.before.is_constant();
  };
  if (!weights || conv.x.is_quantized || conv.conv.transposed || conv.conv.groups != 1 || conv.conv.axes.size() != 3 ||
      !std::ranges::all_of(conv.conv.axes, is_plain) || conv.conv.axes[0].size > 3 || element_count(*weights) == 0) {
    return false;
  }
  const VolumeTiling least(conv, 32, 2, 1, target);
  return least.columns() <= 64 && least.chunks() <= 8 && least.fits({}) &&
         product(std::span(conv.x.shape).subspan(2)).range().lo > 0;
}

std::optional<Match> match_volume(const Site& site, const KernelBuilder& kernel_builder) {
  const auto* conv = site.work<ConvTask>();
  if (conv == nullptr || !is_whole(conv->x) || !kernel_builder.takes_templates(site.task()) ||
      !kernel_builder.is_constant(conv->weights.buffer) || !suits_volume(*conv, kernel_builder.target)) {
    return std::nullopt;
  }
  const VolumeTiling least(*conv, 32, 2, 1, kernel_builder.target);
  if ((conv->x.shape[0] * least.extent(0) * least.extent(1) * least.extent(2)).range().hi >= INT32_MAX)
    return std::nullopt;
  std::span<const Task> before = prologue_of(site);
  if (!least.fits(pieces_of(before, conv->x))) before = {};
  const LoopTask* next = site.next_loops();
  const bool has_moments = next != nullptr && takes_moments_of(next->program, *conv);
  return Match{.problem = Volume{pieces_of(before, conv->x), conv, has_moments ? &next->program : nullptr},
               .before = before.size(),
               .after = has_moments ? 1U : 0U,
               .hidden = before.size()};
}

std::vector<Config> volume_configs(const Match& match, const ConfigRequest& request) {
  const auto& volume = match.as<Volume>();
  const Target& target = request.kernel_builder.target;
  const auto name = [&](const VolumeTiling& tiling) {
    return fmt::format("{} volume {}x{}, {} stages of {} channels", target.tensor_instruction(),
                       8 * tiling.patches_down, 8 * tiling.patches_across, tiling.stages, tiling.chunk_channels());
  };
  std::vector<Config> configs;
  for (const auto& [row_bytes, patches] : {std::pair{64, 4}, {32, 4}, {64, 2}, {32, 2}}) {
    std::multimap<double, VolumeTiling> ranked;
    for (int down = 1; down <= patches; down *= 2) {
      const VolumeTiling tiling(*volume.conv, row_bytes, down, patches / down, target);
      const bool half_empty = row_bytes > 32 && tiling.channels() * 2 <= tiling.chunk_channels();
      const bool spills = target.arch < 80 && tiling.producers == 1;
      if (tiling.fits(volume.pieces) && !half_empty && !spills)
        ranked.emplace(estimate(tiling, request.sizes, target), tiling);
    }
    append(configs, best_configs(ranked, request.kernel_builder.breadth(1), name));
  }
  return configs;
}

}  // namespace

extern const KernelTemplate kVolume{"volume", match_volume, volume_configs, emit_volume, suits_volume};

}  // namespace ingot::cuda
