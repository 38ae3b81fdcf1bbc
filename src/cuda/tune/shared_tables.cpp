#include "cuda/tune/shared_tables.h"

#include <algorithm>

namespace ingot::cuda {

std::vector<BufferId> SharedTables::reuse(StepKernels& kernels, const Phase& phase) {
  std::vector<BufferId> reused;
  std::map<BufferId, size_t> fillers;
  for (Variant& variant : kernels.variants) {
    std::erase_if(variant.launches, [&](const Launch& launch) {
      const auto* kernel = std::get_if<KernelLaunch>(&launch);
      if (kernel == nullptr || !kernel->shared_table) return false;
      const auto known = filled_.find(*kernel->shared_table);
      if (known == filled_.end() || known->second != phase) {
        ++fillers[*kernel->shared_table];
        return false;
      }
      reused.push_back(known->first);
      return true;
    });
  }
  for (const auto& [table, variants] : fillers) {
    if (variants == kernels.variants.size() && kernels.fallback.empty()) filled_[table] = phase;
  }
  return reused;
}

}  // namespace ingot::cuda
