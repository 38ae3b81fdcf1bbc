#include "cpu/products/product.h"

#include <fmt/core.h>

#include "cpu/products/batched_matmul.h"
#include "cpu/products/direct_conv.h"
#include "cpu/products/onednn.h"
#include "cpu/products/winograd.h"
#include "cpu/tiles/loop_routine.h"

namespace ingot::cpu {
namespace {

template <class Product>
std::string general_name(const Product& task, const Sizes& sizes, const WeightCache& weights) {
  const std::string name = onednn::kernel_name(task, sizes, weights);
  return name.empty() ? "loops" : "oneDNN " + name;
}

template <class Product>
std::unique_ptr<Routine> prepare_general(const Product& task, const Sizes& sizes, WeightCache& weights) {
  if (auto routine = onednn::prepare(task, sizes, weights)) return routine;
  return prepare_loops(to_loops(task), sizes);
}

}  // namespace

// Where oneDNN 3.2 splits the input channels of a transposed convolution, it finishes each partial sum.
bool takes_finish(const ConvTask& task, const WeightCache& weights) {
  return !task.conv.transposed || direct_conv::applies(task, weights);
}

bool takes_epilogue(const ConvTask& task, const Sizes& sizes, const WeightCache& weights) {
  const std::optional<Finish> finish = match_finish(task.epilogue);
  if (direct_conv::applies(task, weights)) return finish && !finish->gate;
  if (finish && !takes_finish(task, weights))
    return !finish->bias && !finish->residual && !finish->relu && !finish->gate;
  return finish && !(finish->gate && winograd::choose_tile(task, sizes, weights));
}

bool takes_epilogue(const MatmulTask& task, const Sizes&, const WeightCache&) {
  const std::optional<Finish> finish = match_finish(task.epilogue);
  return finish && !(finish->gate && batched_matmul::applies(task));
}

std::string product_name(const ConvTask& task, const Sizes& sizes, const WeightCache& weights) {
  if (const auto tile = winograd::choose_tile(task, sizes, weights)) return fmt::format("Winograd {0}x{0}", *tile);
  if (direct_conv::applies(task, weights)) return direct_conv::kernel_name(task);
  return general_name(task, sizes, weights);
}

std::string product_name(const MatmulTask& task, const Sizes& sizes, const WeightCache& weights) {
  return batched_matmul::applies(task) ? "batched panels" : general_name(task, sizes, weights);
}

std::unique_ptr<Routine> prepare_product(const ConvTask& task, const Sizes& sizes, WeightCache& weights) {
  if (auto routine = winograd::prepare(task, sizes, weights)) return routine;
  if (direct_conv::applies(task, weights)) return direct_conv::prepare(task, sizes, weights);
  return prepare_general(task, sizes, weights);
}

std::unique_ptr<Routine> prepare_product(const MatmulTask& task, const Sizes& sizes, WeightCache& weights) {
  return batched_matmul::applies(task) ? batched_matmul::prepare(task, sizes) : prepare_general(task, sizes, weights);
}

}  // namespace ingot::cpu
