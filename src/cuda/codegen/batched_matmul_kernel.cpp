// The row of kernels/batched_matmul.cuh.
#include <numeric>

#include "base/error.h"
#include "base/tensors.h"
#include "cuda/codegen/epilogue.h"
#include "cuda/codegen/templates.h"
#include "loops/transform.h"

namespace ingot::cuda {
namespace {

struct Split {
  int64_t warps;
  bool splits_k;
};

Expr matrices_of(const MatmulTask& task) { return product(std::span(task.a.shape).first(task.a.shape.size() - 2)); }
Expr rows_of(const MatmulTask& task) { return task.a.shape[task.a.shape.size() - 2]; }
Expr tiles_of(const MatmulTask& task) {
  return matrices_of(task) * ((rows_of(task) + 31) / 32) * ((task.b.shape.back() + 31) / 32);
}

std::optional<Match> match_batched(const Site& site, const KernelBuilder& kernel_builder) {
  const auto* task = site.work<MatmulTask>();
  if (task == nullptr || task->scaling || task->a.is_quantized || !kernel_builder.takes_templates(site.task()))
    return std::nullopt;
  // The kernel counts tiles, lines and terms in 32 bits.
  const Expr counts = tiles_of(*task) + rows_of(*task) + task->b.shape.back() + task->a.shape.back();
  return Match{.problem = &site.task(), .guards = {INT32_MAX / 2 - counts}};
}

std::vector<Config> batched_configs(const Match& match, const ConfigRequest& request) {
  // Warps share no loads but through the cache, so larger products are the libraries'. Estimates.
  constexpr int64_t kMostMultiplyAdds = int64_t{1} << 31, kBusyWarps = 16, kLeastTermsToSplit = 128;
  const auto& task = std::get<MatmulTask>(match.as<const Task*>()->work);
  const int64_t tiles = tiles_of(task).evaluate(request.sizes), depth = task.a.shape.back().evaluate(request.sizes);
  if (request.rivals == ConfigRequest::Rivals::Kernel || tiles * 32 * 32 * depth > kMostMultiplyAdds) return {};
  std::vector<Config> configs;
  if (depth >= kLeastTermsToSplit && tiles < request.kernel_builder.target.multiprocessors * kBusyWarps) {
    const int64_t warps = depth >= 4 * kLeastTermsToSplit ? 8 : 4;
    configs.push_back({fmt::format("batched mma 32x32, split-K {}", warps), Split{warps, true}});
  }
  configs.push_back({"batched mma 32x32", Split{4, false}});
  return configs;
}

// The most elements along one axis that one load can take.
int64_t lanes_of(const View& view, size_t along, int64_t most) {
  if (view.strides[along] != 1) return 1;
  int64_t lanes = std::gcd(std::gcd(view.shape[along].divisor(), view.start.divisor()), most);
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (axis != along && view.shape[axis] != 1) lanes = std::gcd(lanes, view.strides[axis].divisor());
  }
  return lanes;
}

// Of matrix i0, line i1 and term i2.
Expr address_in(const View& view, size_t lines, size_t terms, Expr matrix) {
  Expr address = view.start + loops::Axis{1, view.shape[lines]}.index() * view.strides[lines] +
                 loops::Axis{2, view.shape[terms]}.index() * view.strides[terms];
  for (size_t axis = view.shape.size() - 2; axis-- > 0; matrix = matrix / view.shape[axis])
    address += matrix % view.shape[axis] * view.strides[axis];
  return address;
}

Launches emit_batched(const Match& match, const Config& config, KernelBuilder& kernel_builder) {
  const auto& task = std::get<MatmulTask>(match.as<const Task*>()->work);
  const auto& [warps, splits_k] = config.as<Split>();
  const int last = static_cast<int>(task.a.shape.size()) - 1;
  const int64_t run = 16 / static_cast<int64_t>(size_of(task.a.storage));
  KernelSource source(kernel_builder);
  source.add(fmt::format("using Element = {};\n", value_type(task.a.storage)));
  source.accessor("left", task.a.buffer);
  source.accessor("right", task.b.buffer);
  source.extents("matrices", {matrices_of(task)});
  source.extents("lines", {rows_of(task), task.b.shape.back()});
  source.extents("depth", {task.a.shape.back()});
  const Dims term_lanes = {lanes_of(task.a, last, run), lanes_of(task.b, last - 1, run)};
  source.table("term_lanes", term_lanes);
  source.table("line_lanes", {term_lanes[0] > 1 ? 1 : lanes_of(task.a, last - 1, 4),
                              term_lanes[1] > 1 ? 1 : lanes_of(task.b, last, 4)});
  const Expr matrix = loops::Axis{0, matrices_of(task)}.index();
  source.add(
      fmt::format("INLINE Index address(int side, Index i0, Index i1, Index i2) const {{ return side ? {} : {}; }}\n",
                  source.index(address_in(task.b, last, last - 1, matrix)),
                  source.index(address_in(task.a, last - 1, last, matrix))));
  source.constant("kWarps", warps);
  source.constant("kSplitK", int{splits_k});
  const loops::Program epilogue = loops::regroup(task.epilogue, {row_major(last - 1), {last - 1}, {last}});
  source.constant("kLanes", print_program("finish", epilogue, 8, Printer::Stores::Made, source));
  return {source.finish({.function = "batched_matmul",
                         .blocks = splits_k ? tiles_of(task) : (tiles_of(task) + warps - 1) / warps,
                         .threads = static_cast<int>(32 * warps)},
                        "batched_matmul.cuh", "BatchedMatmul<Problem>::run(p)")};
}

}  // namespace

extern const KernelTemplate kBatchedMatmul{"batched matmul", match_batched, batched_configs, emit_batched};

}  // namespace ingot::cuda
