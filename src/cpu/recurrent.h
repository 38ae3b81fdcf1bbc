// The steps of a recurrent layer, on the panel kernel.
#pragma once

#include "compiler/task.h"
#include "cpu/routine.h"

namespace ingot::cpu {

/// For an op::Recurrent whose result is not empty.
std::unique_ptr<Routine> prepare_recurrent(const StandaloneTask& task, const Sizes& sizes);

}  // namespace ingot::cpu
