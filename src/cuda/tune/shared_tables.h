// Spares steps the launches that would fill a KernelLaunch's `shared_table` again.
#pragma once

#include <map>

#include "cuda/launch.h"

namespace ingot::cuda {

/// Sees a plan's steps in their order.
class SharedTables {
 public:
  /// Removes the launches whose tables an earlier step of this phase has filled, and gives those tables.
  std::vector<BufferId> reuse(StepKernels& kernels, const Phase& phase);

 private:
  std::map<BufferId, Phase> filled_;  // at every size
};

}  // namespace ingot::cuda
