// The row of the tasks that have no loop program.
#pragma once

#include "cuda/codegen/kernel_builder.h"

namespace ingot::cuda {

/// The way to run such a task that is right on any GPU. A read-back launches nothing.
Launches standalone_launches(const Task& task, KernelBuilder& kernel_builder);

}  // namespace ingot::cuda
