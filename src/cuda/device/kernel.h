// Generated kernels, from their modules to the arguments of a launch.
#pragma once

#include <array>
#include <map>

#include "cuda/device/context.h"
#include "cuda/device/footprint.h"
#include "cuda/launch.h"

namespace ingot::cuda {

/// Loads each module once, and keeps it.
class KernelLoader {
 public:
  KernelLoader(Gpu gpu, std::function<const void*(int module)> cubin)
      : gpu_(std::move(gpu)), cubin_(std::move(cubin)) {}

  /// One for each launch; null for a library's or a plugin's.
  std::vector<CUfunction> load(const Launches& launches);

 private:
  Gpu gpu_;
  std::function<const void*(int)> cubin_;
  std::map<int, Owned<CUmodule>> modules_;
  std::map<CUfunction, int> shared_bytes_;  // the most that any of its launches takes
};

/// A kernel at one set of sizes.
struct KernelNode {
  const KernelLaunch* launch;
  const std::string* name;     // of its step
  const Footprint* footprint;  // of its step
  CUfunction function;
  unsigned blocks;
  bool uses_pdl;
};

/// What kernels take apart from addresses.
struct Scalars {
  Sizes sizes;
  void* fault_flag = nullptr;
  int first_check = 0;  // as the fault flag numbers it
};

/// Room for one kernel's arguments at a time. The driver copies them, so it can be filled again at once.
class KernelArguments {
 public:
  CUDA_KERNEL_NODE_PARAMS fill(const KernelNode& node, const Scalars& scalars, Addresses addresses);

 private:
  std::vector<CUtensorMap> maps_;
  std::vector<int64_t> words_;
  std::vector<void*> pointers_;
};

/// Says which blocks must run together: those of a cluster, or all.
std::optional<CUlaunchAttribute> grouping_of(const KernelNode& node);

/// Without a graph.
void launch_kernel(const KernelNode& node, const CUDA_KERNEL_NODE_PARAMS& parameters, CUstream stream);

}  // namespace ingot::cuda
