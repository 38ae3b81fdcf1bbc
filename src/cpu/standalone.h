// The primitives that have kernels of their own.
#pragma once

#include "compiler/task.h"
#include "cpu/routine.h"

namespace ingot::cpu {

/// Null if the result is empty.
std::unique_ptr<Routine> prepare_standalone(const StandaloneTask& task, const Sizes& sizes);

}  // namespace ingot::cpu
