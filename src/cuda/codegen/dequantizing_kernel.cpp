#include "cuda/codegen/dequantizing_kernel.h"

#include <numeric>

#include "base/error.h"
#include "base/formats.h"
#include "base/lazy/recipes.h"
#include "base/tensors.h"
#include "compiler/stored_weights.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/loop_kernel.h"
#include "cuda/codegen/templates.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kDequantizedColumns = 32;

struct Dequantizing {
  const MatmulTask& task;
  int64_t depth, columns;
  int64_t run;  // the weights that a lane loads at once
};

struct WarpTiling {
  int64_t row_tiles, warps;
};

std::optional<Match> match_dequantizing(const Site& site, const KernelBuilder& kernel_builder) {
  constexpr int64_t kLoadBits = 128, kLeastRun = 8;
  const auto* task = site.work<MatmulTask>();
  if (task == nullptr || !task->scaling || !kernel_builder.takes_templates(site.task())) return std::nullopt;
  const Dims dims = constant_dims(task->b.shape).value();
  const int64_t run = std::gcd(std::gcd(dims[0], task->scaling->block[0]), kLoadBits / bits_of(task->b.storage));
  // The kernel counts rows and terms in 32 bits.
  if (run < kLeastRun || std::max({task->a.shape[0].range().hi, dims[0], dims[1]}) > INT32_MAX / 2) return std::nullopt;
  return Match{Dequantizing{*task, dims[0], dims[1], run}};
}

// More warps keep more loads in flight where there are few blocks, and more row tiles dequantize less often.
std::vector<Config> dequantizing_configs(const Match& match, const ConfigRequest& request) {
  const auto& product = match.as<Dequantizing>();
  const int64_t rows = product.task.a.shape[0].evaluate(request.sizes);
  const std::vector<WarpTiling> tilings = rows <= 16   ? std::vector<WarpTiling>{{1, 8}, {1, 16}, {1, 4}}
                                          : rows <= 32 ? std::vector<WarpTiling>{{2, 8}, {2, 4}, {1, 8}}
                                                       : std::vector<WarpTiling>{{4, 4}, {2, 8}, {2, 4}};
  std::vector<Config> configs;
  for (const WarpTiling& t : tilings) {
    const bool has_idle_warps = t.warps > 4 && t.warps > ceil_div(product.depth, 4 * product.run);
    if (has_idle_warps || configs.size() == request.kernel_builder.breadth(3)) continue;
    configs.push_back(
        {fmt::format("dequantizing mma {}x{}, split-K {}", 16 * t.row_tiles, kDequantizedColumns, t.warps), t});
  }
  return configs;
}

void print_weights(const Dequantizing& product, KernelSource& source) {
  const View& values = product.task.b;
  const Scaling& scaling = *product.task.scaling;
  source.add(fmt::format("using Value = {};\nusing Scale = {};\nusing Rounding = {};\n",
                         value_type(held_type(values.storage)), value_type(scaling.scales.storage),
                         value_type(scaling.rounding)));
  source.accessor("weights", values.buffer);
  source.accessor("scales", scaling.scales.buffer);
  if (scaling.zeros) source.accessor("zeros", scaling.zeros->buffer);
  source.constant("kHasZeros", int{scaling.zeros.has_value()});
  source.constant("kBits", bits_of(values.storage));
  source.constant("kSigned", int{is_signed_integer(decoded_type(values.storage))});
  source.constant("kDepth", product.depth);
  source.constant("kRun", product.run);
  source.constant("kBlockDepth", scaling.block[0]);
  source.constant("kBlockColumns", scaling.block[1]);
  source.constant("kBlocksDeep", ceil_div(product.depth, scaling.block[0]));
  source.index(product.depth * product.columns);
}

Launches emit_dequantizing(const Match& match, const Config& config, KernelBuilder& kernel_builder) {
  const auto& product = match.as<Dequantizing>();
  const WarpTiling& t = config.as<WarpTiling>();
  Launches launches;
  View a = product.task.a;
  if (a.shape[0] == 1 && a.strides[1] == 1) a.strides[0] = product.depth;
  const int64_t alignment = 16 / static_cast<int64_t>(size_of(a.storage));
  if (a.strides[1] != 1 || a.strides[0].divisor() % alignment != 0 || a.start != 0) {
    a = copy_view(a, a.storage, row_major(2), alignment, "rows", launches, kernel_builder);
  }
  KernelSource source(kernel_builder);
  source.add(fmt::format("using Element = {};\n", value_type(a.storage)));
  print_weights(product, source);
  source.accessor("input", a.buffer);
  source.extents("rows", {a.shape[0]});
  source.extents("row_stride", {a.strides[0]});
  source.index(a.shape[0] * a.strides[0] + product.depth);
  source.constant("kRowTiles", t.row_tiles);
  source.constant("kWarps", t.warps);
  source.constant("kTileColumns", kDequantizedColumns);
  print_epilogue(as_matrix(product.task.epilogue), {}, source);
  const int64_t rows = 16 * t.row_tiles;
  launches.emplace_back(
      source.finish({.function = "dequantizing_matmul",
                     .blocks = (a.shape[0] + rows - 1) / rows * ceil_div(product.columns, kDequantizedColumns),
                     .threads = static_cast<int>(32 * t.warps),
                     .shared_bytes = static_cast<int>(t.warps * rows * kDequantizedColumns * sizeof(float))},
                    "dequantizing_matmul.cuh", "DequantizingMatmul<Problem>::run(p)"));
  return launches;
}

}  // namespace

extern const KernelTemplate kDequantizing{"dequantizing matmul", match_dequantizing, dequantizing_configs,
                                          emit_dequantizing};

void dequantize_in_loads(Schedule& schedule) {
  std::map<BufferId, StoredWeights> added;
  for (Task& task : schedule.tasks) {
    auto* const matmul = std::get_if<MatmulTask>(&task.work);
    const LazyTensor* matrix = matmul && !matmul->a.is_quantized ? constant_matrix(schedule, *matmul) : nullptr;
    if (matrix == nullptr || !is_compressed(*matrix)) continue;
    const auto [entry, is_new] = added.try_emplace(matmul->b.buffer);
    if (is_new) entry->second = add_stored_weights(schedule, lazy::as_dequantized(*matrix).value(), {1, 0});
    matmul->b = entry->second.values;
    matmul->scaling = entry->second.scaling;
  }
}

View dequantized_copy(const MatmulTask& task, Launches& launches, KernelBuilder& kernel_builder) {
  const Shape& shape = task.b.shape;
  const DType storage = task.a.storage;
  const Expr bytes = product(shape) * static_cast<int64_t>(size_of(storage));
  View copy{kernel_builder.scratch(task.b.buffer, "dequantized", bytes), storage, shape, task.b.strides};
  loops::Builder builder;
  const Expr column = builder.add_axis(shape[1]), k = builder.add_axis(shape[0]);
  builder.store({copy.buffer, storage}, column * shape[0] + k,
                load_weight(builder, {task.b, task.scaling}, {k, column}));
  append(launches, loop_launches(builder.finish(), kernel_builder));
  return copy;
}

}  // namespace ingot::cuda
