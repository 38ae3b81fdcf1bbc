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
  int64_t pair_run = 0;  // the columns of a pair's two sums alternate in runs of so many

  template <class Archive>
  void serialize(Archive& archive) {
    archive(column_stride, channel_stride, pairs, pair_distance, pair_run, phase_taps);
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
  /// For weights that are codes of this type, the Scaling of each of their buffers.
  std::vector<Scaling> scalings = {};
  DType codes = DType::I8;

  /// Gives each of so many outputs two sums, whose columns alternate in runs of `run`.
  void pair_sums(int64_t outputs, int64_t run);
};

/// The most rows for which kernels/skinny_gemm.cuh is tried.
constexpr int64_t kFewRows = 32;
/// Whether a product with shared weights has at most so many at the plan's usual sizes.
bool has_few_rows(const MatmulTask& task, const Schedule& schedule);

using ConvProblems = std::vector<ConvProblem>;

/// Adds kRowTerms, and `store_row_terms` if the problem still has them. So many neighbouring lanes call it for a row.
void print_row_terms(const ConvProblem& problem, KernelSource& source);

/// Adds the packed weights, the geometry, and the row terms if the problem still has them.
void print_problem(const ConvProblem& problem, int halo_axes, KernelSource& source, KernelBuilder& kernel_builder);

}  // namespace ingot::cuda
