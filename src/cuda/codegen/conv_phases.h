// Convolutions that enlarge an image by a factor s, as plain ones over the small image. The outputs that lie at one
// offset modulo s, a phase, all take the same weights. So each phase becomes a run of columns, and the epilogue
// scatters them.
#pragma once

#include "cuda/codegen/conv_problem.h"
#include "cuda/codegen/templates.h"

namespace ingot::cuda {

/// For a transposed convolution without groups.
std::optional<ConvProblem> transposed_problem(const ConvTask& task);

/// For the site's convolution together with the task before it, if that only repeats the pixels of its input. Taps that
/// meet one pixel are added up beforehand, so a 3x3 window after a doubling needs 4 products in place of 9.
std::optional<ConvProblem> upsampled_problem(const Site& site, const Sizes& typical);

}  // namespace ingot::cuda
