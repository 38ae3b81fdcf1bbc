// The row of kernels/conv.cuh. Its tilings and their cost model are in conv_tiling.cpp.
#include "base/tensors.h"
#include "cuda/codegen/conv_match.h"
#include "cuda/codegen/conv_tiling.h"

namespace ingot::cuda {
namespace {

TensorMapSpec input_map(const ConvProblem& problem, const ConvTiling& tiling) {
  const ConvGeometry& conv = problem.conv;
  TensorMapSpec map{problem.input, conv.storage, {conv.pixel_channels()}, {problem.pixel_stride}};
  for (int axis = 2; axis >= 3 - conv.rank; --axis) {
    const WindowAxis& window = conv.axes[axis];
    const Expr upper = axis < 3 - tiling.halo_axes
                           ? window.after - window.span() + 1
                           : conv.walked(axis, tiling.halo_axes) - conv.input[axis] - window.before;
    map.extents.push_back(conv.input[axis]);
    map.strides.push_back(map.strides.back() * conv.input[axis]);
    map.lower_corner.push_back(static_cast<int>(-window.before.range().lo));
    map.upper_corner.push_back(static_cast<int>(upper.range().lo));
    map.steps.push_back(static_cast<int>(window.stride));
  }
  map.extents.push_back(conv.images);
  map.rows = tiling.loaded_rows;
  map.row_bytes = conv.row_bytes();
  return map;
}

void print_tiling(const ConvTiling& tiling, KernelSource& source) {
  source.constant("kWarpgroups", tiling.warpgroups);
  source.constant("kRowTiles", tiling.row_tiles);
  source.constant("kTileColumns", tiling.columns);
  source.constant("kPromotedColumns", tiling.promoted_columns);
  source.constant("kSplitK", tiling.split_k);
  source.constant("kConsumers", tiling.consumers);
  source.constant("kMulticast", tiling.multicast);
  source.constant("kBand", tiling.band);
  source.constant("kRegisters", tiling.registers);
  source.constant("kResident", int{tiling.resident});
  source.constant("kLoadedRows", tiling.loaded_rows);
  source.constant("kStageTaps", tiling.stage_taps);
  source.constant("kInputStages", tiling.input_stages);
  source.constant("kWeightStages", tiling.weight_stages);
  source.constant("kFetchAhead", tiling.fetch_ahead);
  source.constant("kSharedBytes", tiling.shared_bytes);
}

KernelLaunch instantiate(const ConvProblem& problem, const ConvTiling& tiling, KernelBuilder& kernel_builder) {
  const ConvGeometry& conv = problem.conv;
  KernelSource source(kernel_builder);
  print_problem(problem, tiling.halo_axes, source, kernel_builder);
  print_tiling(tiling, source);
  print_epilogue(problem.epilogue, {.fetch_columns = tiling.fetch_columns}, source);

  const int64_t column_tiles = ceil_div(conv.columns, tiling.columns);
  const int cluster_rows = tiling.rows() * tiling.multicast;
  const Expr tiles =
      (conv.positions(tiling.halo_axes) + cluster_rows - 1) / cluster_rows * tiling.multicast * column_tiles;
  // A block with resident weights must stay with its columns.
  int64_t room = int64_t{kernel_builder.target.multiprocessors} * tiling.blocks;
  room -= room % (tiling.resident ? column_tiles : tiling.multicast);
  return source.finish({.function = "conv",
                        .blocks = tiling.split_k > 1 ? tiles * tiling.split_k : min(tiles, room),
                        .threads = tiling.threads(),
                        .shared_bytes = tiling.shared_bytes,
                        .cluster = tiling.split_k * tiling.multicast,
                        .maps = {input_map(problem, tiling)}},
                       "conv.cuh", "Conv<Problem>::run(p, map0)", tiling.blocks);
}

std::optional<Match> match_wgmma(const Site& site, const KernelBuilder& kernel_builder) {
  return kernel_builder.target.has_wgmma() ? match_conv(site, kernel_builder) : std::nullopt;
}

std::vector<Config> tile_for_wgmma(const ConvProblem& problem, const EpilogueCost& epilogue,
                                   const ConfigRequest& request) {
  const KernelBuilder& builder = request.kernel_builder;
  // In the tuner's logs, the best of the first three was within 1% of the best of six.
  std::vector<ConvTiling> tilings =
      conv_tilings(problem.conv, epilogue, request.sizes, builder.target, builder.breadth(3));
  // A patch cannot change a node's cluster, so with multicast a new shape would more often need a new CUDA graph.
  const bool may_multicast = builder.schedule.plan.min == builder.schedule.plan.max;
  append(tilings, large_conv_tilings(problem.conv, epilogue, request.sizes, builder.target, may_multicast,
                                     builder.breadth(problem.conv.rank == 0 ? 3 : 2)));
  std::vector<Config> configs;
  configs.reserve(tilings.size());
  for (const ConvTiling& tiling : tilings) configs.push_back({tiling.name(), TiledConv<ConvTiling>{&problem, tiling}});
  return configs;
}

std::vector<Config> wgmma_configs(const Match& match, const ConfigRequest& request) {
  return conv_configs(match, request, tile_for_wgmma);
}

Launches emit_wgmma(const Match&, const Config& config, KernelBuilder& kernel_builder) {
  const auto& [problem, tiling] = config.as<TiledConv<ConvTiling>>();
  Launches launches;
  const ConvProblem aligned = with_aligned_pixels(*problem, launches, kernel_builder);
  launches.emplace_back(instantiate(aligned, tiling, kernel_builder));
  return launches;
}

}  // namespace

extern const KernelTemplate kWgmmaConv{"conv", match_wgmma, wgmma_configs, emit_wgmma};

}  // namespace ingot::cuda
