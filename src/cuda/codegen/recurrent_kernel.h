// The row of kernels/recurrent.cuh.
#pragma once

#include "cuda/codegen/kernel_builder.h"

namespace ingot::cuda {

/// Runs an op::Recurrent in fp32, on any GPU.
Launches exact_recurrent_launches(const StandaloneTask& task, KernelBuilder& kernel_builder);

}  // namespace ingot::cuda
