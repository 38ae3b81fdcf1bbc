// GELU takes most of the time of the epilogues that have it, and kernels/scalar.cuh has cheaper forms of its parts.
#pragma once

#include <functional>

#include "loops/program.h"

namespace ingot::cuda {

/// A call that gives this Apply's result within 1e-6 of its scale, if it is 1 + erf or 1 + tanh, or the product of the
/// first with its own argument. `name` gives a register's text.
std::optional<std::string> gelu_call(const loops::Program& program, const loops::Instruction& apply,
                                     const std::function<std::string(loops::Reg)>& name);

}  // namespace ingot::cuda
