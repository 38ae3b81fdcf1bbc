// A plan's steps on a GPU. All that does not depend on the sizes is done once, so that a new shape costs little.
#include "cuda/device/executable.h"

#include <mutex>

#include "base/error.h"
#include "base/log.h"
#include "cuda/device/launcher.h"
#include "cuda/device/nvtx.h"

namespace ingot::cuda {
namespace {

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(const Gpu& gpu, const Plan& plan, std::span<const PlanStep> steps)
      : plan_(plan), loader_(gpu, [&plan](int module) { return plan.modules.at(module).data(); }) {
    for (const PlanStep& step : steps) {
      StepKernels kernels = unpack_kernels(step.kernel);
      VariantChooser chooser(kernels);
      const auto place = static_cast<size_t>(std::ranges::find(choosers_, chooser) - choosers_.begin());
      if (place == choosers_.size()) choosers_.push_back(std::move(chooser));
      steps_.push_back({&step, range_name(step), {plan, step}, std::move(kernels), place});
    }
    name_ = steps.size() == 1 ? steps_[0].name : fmt::format("Ingot: {} steps", steps.size());
  }

  std::unique_ptr<Launcher> prepare(const Sizes& sizes, Queue& queue) const override {
    auto& gpu_queue = dynamic_cast<GpuQueue&>(queue);
    const Gpu::Current current(gpu_queue.gpu());
    load_kernels();
    const int first_check = plan_.data_checks.empty() ? 0 : gpu_queue.fault_flag().enrol(plan_.data_checks);
    LaunchSequence sequence({sizes, gpu_queue.fault_flag().address(), first_check}, gpu_queue);
    std::vector<size_t> choices(choosers_.size());
    std::ranges::transform(choosers_, choices.begin(),
                           [&](const VariantChooser& chooser) { return chooser.nearest(sizes); });
    for (const LoadedStep& loaded : steps_) {
      const size_t variant = choices[loaded.chooser];
      const auto fall_back = [&] {
        sequence.add(loaded.kernels.fallback, loaded.functions.back(), loaded.name, loaded.footprint);
      };
      if (!all_hold(loaded.kernels.guards, sizes)) {
        fall_back();
        continue;
      }
      try {
        sequence.add(loaded.kernels.variants[variant].launches, loaded.functions[variant], loaded.name,
                     loaded.footprint);
      } catch (const Error& error) {
        if (loaded.kernels.fallback.empty()) throw;
        log(Severity::Warning,
            fmt::format("{} runs as slow plain loops at this shape: {}", loaded.step->summary, error.what()));
        fall_back();
      }
    }
    return make_launcher(std::move(sequence), *this, plan_.min != plan_.max, name_, gpu_queue);
  }

 private:
  struct LoadedStep {
    const PlanStep* step;
    std::string name;
    Footprint footprint;
    StepKernels kernels;
    size_t chooser;
    std::vector<std::vector<CUfunction>> functions = {};  // of each variant, and then of the fallback
  };

  // Those of every variant, since loading a module takes longer than all else that a new shape needs.
  void load_kernels() const {
    const std::lock_guard lock(mutex_);
    if (is_loaded_) return;
    for (LoadedStep& loaded : steps_) {
      loaded.functions.clear();
      for (const Variant& variant : loaded.kernels.variants) loaded.functions.push_back(loader_.load(variant.launches));
      loaded.functions.push_back(loader_.load(loaded.kernels.fallback));
    }
    is_loaded_ = true;
  }

  const Plan& plan_;
  std::string name_;
  std::vector<VariantChooser> choosers_;  // equal layers share one
  mutable std::mutex mutex_;
  mutable KernelLoader loader_;
  mutable std::vector<LoadedStep> steps_;  // constant once loaded
  mutable bool is_loaded_ = false;
};

}  // namespace

std::unique_ptr<Executable> load_plan(const Gpu& gpu, const Plan& plan, std::span<const PlanStep> steps) {
  return std::make_unique<GpuExecutable>(gpu, plan, steps);
}

}  // namespace ingot::cuda
