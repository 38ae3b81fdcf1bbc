// Gated linear units, such as SwiGLU and GEGLU: both of an output's sums are made in one thread, and neither is stored.
#pragma once

#include "cuda/codegen/conv_problem.h"
#include "cuda/codegen/templates.h"

namespace ingot::cuda {

/// Joins the next task to the site's problem, if that task alone reads its result. It may be pointwise work on the two
/// halves of each row, or a like product of the same input whose epilogue reads the result at its own point.
bool take_gate(const Site& site, const KernelBuilder& kernel_builder, ConvProblem& problem);

}  // namespace ingot::cuda
