#pragma once

#include "compiler/backend.h"
#include "cuda/target.h"

namespace ingot::cuda {

/// TMA is slow on rows that straddle lines of memory. So where only attention reads a buffer, the tasks that store
/// heads of an odd width there leave a gap after each.
void align_heads(Schedule& schedule, const Target& target);

}  // namespace ingot::cuda
