#include "cuda/gpu.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "cuda/codegen/check_kernels.h"
#include "cuda/codegen/packed_weights.h"
#include "cuda/device/executable.h"
#include "cuda/device/fence.h"
#include "cuda/device/host_memory.h"
#include "cuda/device/queue.h"
#include "cuda/tune/kernel_timer.h"
#include "cuda/tune/select.h"

namespace ingot::cuda {
namespace {

// Without cuDNN, the tuner finds its candidates refused, and warns with the reason where no other kernel fits.
std::optional<size_t> cudnn_version() {
  try {
    return cudnn().cudnnGetVersion();
  } catch (const Error& error) {
    log(Severity::Debug, fmt::format("cuDNN is not used: {}", error.what()));
    return std::nullopt;
  }
}

// Loads the libraries, so that a missing one is reported before any work is done. cuDNN needs the other two.
struct LibraryVersions {
  std::string compiler = nvrtc_version();
  size_t products = cublas().cublasLtGetVersion();
  std::optional<size_t> convolutions = cudnn_version();

  std::string text() const {
    return fmt::format("NVRTC {}, cuBLASLt {}, cuDNN {}", compiler, products,
                       convolutions ? std::to_string(*convolutions) : "not used");
  }
};

class GpuDevice final : public Device {
 public:
  GpuDevice(int ordinal, CUcontext lent) : ordinal_(ordinal), gpu_(ordinal, lent) {}

  std::string name() const override { return fmt::format("cuda:{}", ordinal_); }
  std::string description() const override { return gpu_.target().name; }
  std::string key() const override {
    const Target& target = gpu_.target();
    return fmt::format("{} (sm_{}, {} multiprocessors), {}", target.name, target.arch, target.multiprocessors,
                       libraries_.text());
  }
  bool is_host() const override { return false; }

  Memory allocate(size_t bytes) override {
    const Gpu::Current current(gpu_);
    return gpu_.allocate(bytes);
  }
  bool stays_on_host(const Plan& plan, BufferId port) const override {
    return cuda::stays_on_host(gpu_.target(), plan, port);
  }
  void* mapped_address(void* host, size_t bytes) const override { return cuda::mapped_address(gpu_, host, bytes); }
  Memory allocate_mapped(size_t bytes) override { return cuda::allocate_mapped(gpu_, bytes); }
  Tensor bytes_of(const PlanConstant& constant) const override { return device_bytes(constant); }
  Memory place(const Tensor& constant) override {
    const Gpu::Current current(gpu_);
    return gpu_.place(constant);
  }
  std::unique_ptr<Queue> make_queue() override { return std::make_unique<GpuQueue>(gpu_); }
  std::unique_ptr<Fence> make_fence() override { return cuda::make_fence(gpu_); }
  std::unique_ptr<Executable> load(const Plan& plan, std::span<const PlanStep> steps) override {
    return load_plan(gpu_, plan, steps);
  }
  // The fault report lists the inputs that it samples, and the outputs that it would poison.
  PlanStep as_launched(PlanStep step, const Sizes& sizes) const override {
    if (step.read_back) return step;
    if (step.summary == kReportSummary) step.reads = step.writes = {};
    const StepKernels kernels = unpack_kernels(step.kernel);
    const Variant& variant = nearest_variant(kernels, sizes);
    const bool holds = all_hold(kernels.guards, sizes);
    step.summary = holds ? variant.summary : "plain loops, at this shape";
    const std::vector<BufferId> used = buffers_of(holds ? variant.launches : kernels.fallback);
    for (auto* buffers : {&step.reads, &step.writes}) {
      std::erase_if(*buffers, [&](BufferId id) { return std::ranges::count(used, id) == 0; });
    }
    return step;
  }

  const Gpu& gpu() const { return gpu_; }
  const LibraryVersions& libraries() const { return libraries_; }

 private:
  int ordinal_;
  Gpu gpu_;
  LibraryVersions libraries_;
};

}  // namespace

std::shared_ptr<Device> open_device(int ordinal, void* context) {
  return std::make_shared<GpuDevice>(ordinal, static_cast<CUcontext>(context));
}

Memory allocate_pinned(const Device& device, size_t bytes) {
  const Gpu& gpu = dynamic_cast<const GpuDevice&>(device).gpu();
  const Gpu::Current current(gpu);
  return gpu.allocate_pinned(bytes);
}

Target tuning_target(const Device& device) {
  const auto& opened = dynamic_cast<const GpuDevice&>(device);
  Target target = opened.gpu().target();
  target.cudnn_version = opened.libraries().convolutions;
  return target;
}

std::unique_ptr<Backend> make_backend(const std::shared_ptr<Device>& device, int effort) {
  const Gpu& gpu = dynamic_cast<const GpuDevice&>(*device).gpu();
  const DiskCache cache(DiskCache::default_folder());
  return make_tuning_backend({tuning_target(*device), device->key(), cache, effort}, make_kernel_timer(gpu, cache));
}

}  // namespace ingot::cuda
