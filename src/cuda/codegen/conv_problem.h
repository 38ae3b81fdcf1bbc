// A convolution or matrix product with constant weights, as both of its templates see it.
#pragma once

#include "cuda/codegen/conv_geometry.h"
#include "cuda/codegen/epilogue.h"

namespace ingot::cuda {

/// Where a problem's weights lie in their buffer. Their taps are neighbours.
struct WeightLayout {
  int64_t column_stride = 0, channel_stride = 0;
  /// With pairs of sums, the number of outputs, and the elements from a weight of the first sum to that of the second.
  int64_t pairs = 0, pair_distance = 0;
  /// Where columns go phase by phase: for each phase and each tap of it, the stored taps that it is the sum of.
  std::vector<std::vector<int>> phase_taps = {};

  template <class Archive>
  void serialize(Archive& archive) {
    archive(column_stride, channel_stride, pairs, pair_distance, phase_taps);
  }
};

struct ConvProblem {
  ConvGeometry conv;
  BufferId input = 0;
  Expr input_start, pixel_stride;
  std::vector<BufferId> weights;  // of one shape, read as if they lay one after another
  WeightLayout layout;
  loops::Program epilogue;  // as a matrix
  EpilogueForm form = {};
  std::optional<View> windows = {};           // of the input, to be copied into rows first
  const loops::Program* row_terms = nullptr;  // stores what the epilogue loads for each row; it must run first
};

/// Adds the packed weights, the geometry, and the row terms if the problem still has them.
void print_problem(const ConvProblem& problem, int halo_axes, KernelSource& source, KernelBuilder& kernel_builder);

}  // namespace ingot::cuda
