#include "cuda/launch.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/archive.h"

namespace ingot::cuda {

bool all_hold(std::span<const Expr> guards, const Sizes& sizes) {
  return std::ranges::all_of(guards, [&](const Expr& guard) { return guard.evaluate(sizes) >= 0; });
}

std::string pack_kernels(const StepKernels& kernels) { return pack(kernels); }
StepKernels unpack_kernels(std::string_view bytes) { return unpack<StepKernels>(bytes); }

VariantChooser::VariantChooser(const StepKernels& kernels) : loop_counts_(kernels.loop_counts) {
  for (const Variant& variant : kernels.variants) tuning_points_.push_back(log_counts(variant.tuning_point));
}

std::vector<double> VariantChooser::log_counts(const Sizes& sizes) const {
  std::vector<double> logs(loop_counts_.size());
  std::ranges::transform(loop_counts_, logs.begin(),
                         [&](const Expr& count) { return std::log1p(count.evaluate(sizes)); });
  return logs;
}

size_t VariantChooser::nearest(const Sizes& sizes) const {
  const std::vector<double> logs = log_counts(sizes);
  const auto distance = [&](const std::vector<double>& tuning_point) {
    double sum = 0;
    for (size_t i = 0; i < logs.size(); ++i) sum += std::fabs(logs[i] - tuning_point[i]);
    return sum;
  };
  return std::ranges::min_element(tuning_points_, {}, distance) - tuning_points_.begin();
}

const Variant& nearest_variant(const StepKernels& kernels, const Sizes& sizes) {
  return kernels.variants[VariantChooser(kernels).nearest(sizes)];
}

std::vector<BufferId> buffers_of(const Launches& launches) {
  std::set<BufferId> found;
  const auto note = [&]<class T>(const T& launch) {
    if constexpr (std::is_same_v<T, KernelLaunch>) {
      found.insert(launch.buffers.begin(), launch.buffers.end());
      for (const TensorMapSpec& map : launch.maps) found.insert(map.buffer);
    } else if constexpr (std::is_same_v<T, PluginTask>) {
      for (const View& view : launch.operands) found.insert(view.buffer);
      for (const View& view : launch.results) found.insert(view.buffer);
    } else {
      const LibraryCall& call = launch.call;
      found.insert({call.x.buffer, call.w.buffer, call.y.buffer});
      if (call.bias) found.insert(*call.bias);
      if (call.residual) found.insert(*call.residual);
    }
  };
  for (const Launch& launch : launches) std::visit(note, launch);
  return {found.begin(), found.end()};
}

}  // namespace ingot::cuda
