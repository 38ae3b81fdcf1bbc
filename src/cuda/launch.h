// What a CUDA step's `kernel` holds.
#pragma once

#include "compiler/task.h"

namespace ingot::cuda {

/// The TMA descriptor of a channels-last tensor. With no corners it is a matrix or a batch of them, read in boxes
/// of rows; otherwise it is read in runs of pixels. Axes are listed innermost first.
struct TensorMapSpec {
  BufferId buffer = 0;
  DType storage = DType::F16;
  Shape extents;
  std::vector<Expr> strides;  // in elements, without the innermost axis's
  std::vector<int> lower_corner, upper_corner, steps;
  int rows = 0, row_bytes = 0;
  Expr start = 0;  // in elements

  template <class Archive>
  void serialize(Archive& archive) {
    archive(buffer, storage, extents, strides, lower_corner, upper_corner, steps, rows, row_bytes, start);
  }
};

/// A generated kernel. Its first parameter holds the buffers' addresses, the sizes and the factors, 8 bytes each, and
/// then, if it has `data_checks`, the fault flag's address and their numbers. Each further one is a TMA descriptor.
struct KernelLaunch {
  int module = 0;
  std::string function;
  std::vector<BufferId> buffers;
  Expr blocks;
  int threads = 0, shared_bytes = 0, cluster = 1;
  std::vector<TensorMapSpec> maps;
  std::optional<std::vector<int>> data_checks;  // indices into Plan::data_checks
  std::vector<float> factors;
  std::vector<int> sizes;       // those that it or its descriptors read
  bool allows_pdl = true;       // it may start while the kernel before still runs
  bool is_cooperative = false;  // its blocks wait for each other, so all must run at once
  /// Set if all that it does is fill this buffer from its step's inputs, so that later steps need not do so again.
  /// Only the choice of kernels reads it.
  std::optional<BufferId> shared_table = {};

  template <class Archive>
  void serialize(Archive& archive) {
    archive(module, function, buffers, blocks, threads, shared_bytes, cluster, maps, data_checks, factors, sizes,
            allows_pdl, is_cooperative);
  }
};

/// What both libraries take: y = relu(x * w + bias + residual). The bias and residual have y's storage type.
struct LibraryCall {
  View x, w, y;
  std::optional<BufferId> bias, residual;
  bool relu = false, tf32 = false;
  int choice = 0;  // a place in the library's own ranking of its algorithms

  template <class Archive>
  void serialize(Archive& archive) {
    archive(x, w, y, bias, residual, relu, tf32, choice);
  }
};

struct CudnnLaunch {
  op::Conv conv;  // of two or three axes
  LibraryCall call;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(conv, call);
  }
};

/// The views are [batch, M, K], [batch, K, N] and a dense [batch, M, N].
struct CublasLaunch {
  LibraryCall call;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(call);
  }
};

using Launch = std::variant<KernelLaunch, CudnnLaunch, CublasLaunch, PluginTask>;
using Launches = std::vector<Launch>;

/// A buffer with one value in all its elements.
struct UniformInput {
  loops::Operand operand;
  Scalar value;
};

/// The launches that were fastest at `tuning_point`. They are right at every size that meets their step's guards.
struct Variant {
  Sizes tuning_point;
  Launches launches;
  std::string summary;  // as a PlanStep's

  template <class Archive>
  void serialize(Archive& archive) {
    archive(tuning_point, launches, summary);
  }
};

struct StepKernels {
  std::vector<Variant> variants;
  Launches fallback;  // for sizes that a library refuses, or at which a guard is negative
  std::vector<Expr> guards;
  std::vector<Expr> loop_counts;

  template <class Archive>
  void serialize(Archive& archive) {
    archive(variants, fallback, guards, loop_counts);
  }
};

bool all_hold(std::span<const Expr> guards, const Sizes& sizes);

std::string pack_kernels(const StepKernels& kernels);
StepKernels unpack_kernels(std::string_view bytes);

/// Finds the variant whose tuning point is nearest in the loop counts, by ratio.
class VariantChooser {
 public:
  explicit VariantChooser(const StepKernels& kernels);

  size_t nearest(const Sizes& sizes) const;
  bool operator==(const VariantChooser&) const = default;

 private:
  std::vector<double> log_counts(const Sizes& sizes) const;

  std::vector<Expr> loop_counts_;
  std::vector<std::vector<double>> tuning_points_;  // as `log_counts` gives them
};

const Variant& nearest_variant(const StepKernels& kernels, const Sizes& sizes);

/// Every buffer that the launches name, each once.
std::vector<BufferId> buffers_of(const Launches& launches);

}  // namespace ingot::cuda
