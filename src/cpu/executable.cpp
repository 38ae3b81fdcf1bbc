// Readies a plan's kernels for a set of sizes, and runs them.
#include "cpu/executable.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <mutex>
#include <utility>

#include "cpu/plugin_routine.h"
#include "cpu/products/attention.h"
#include "cpu/products/integer_matmul.h"
#include "cpu/products/packed_matmul.h"
#include "cpu/products/product.h"
#include "cpu/standalone.h"
#include "cpu/tiles/loop_routine.h"
#include "cpu/tiles/movement.h"
#include "ingot/interrupt.h"

namespace ingot::cpu {
namespace {

class HostQueue final : public Queue {
 public:
  Stream stream() override { return 0; }
  void upload(void* to, const void* from, size_t bytes, Stream stream) override { copy(to, from, bytes, stream); }
  void download(void* to, const void* from, size_t bytes, Stream stream) override { copy(to, from, bytes, stream); }
  void copy(void* to, const void* from, size_t bytes, Stream) override {
    if (bytes != 0) std::memmove(to, from, bytes);
  }
  void wait() override {}

  std::optional<DataCheck> take_fault() override { return take(fault_); }
  std::optional<DataCheck> take_notice() override { return take(notice_); }
  std::optional<DataCheck> abandon_run() override { return take(fault_); }

  void report(const DataCheck& data_check) {
    const std::lock_guard lock(mutex_);
    std::optional<DataCheck>& slot = data_check.kind == DataCheck::Kind::Saturation ? notice_ : fault_;
    if (!slot) slot = data_check;
  }

  bool has_fault() {
    const std::lock_guard lock(mutex_);
    return fault_.has_value();
  }

  double time(const std::function<void()>& enqueue) override {
    const auto start = std::chrono::steady_clock::now();
    enqueue();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  /// One workspace serves all of a context's launchers. It moves when it grows.
  std::byte* workspace() const { return workspace_.data(); }
  void reserve(size_t bytes) {
    if (bytes > workspace_.bytes()) workspace_ = Tensor(DType::U8, {static_cast<int64_t>(bytes)});
  }

 private:
  std::optional<DataCheck> take(std::optional<DataCheck>& slot) {
    const std::lock_guard lock(mutex_);
    return std::exchange(slot, std::nullopt);
  }

  Tensor workspace_;
  std::mutex mutex_;
  std::optional<DataCheck> fault_, notice_;
};

class HostLauncher final : public Launcher {
 public:
  HostLauncher(const Plan& plan, Sizes sizes, HostQueue& queue)
      : plan_(plan), sizes_(std::move(sizes)), queue_(queue) {}

  FaultFlag& fault_flag() { return fault_flag_; }
  const Queue& queue() const { return queue_; }

  void append(std::unique_ptr<Routine> routine) {
    if (!routine) return;
    queue_.reserve(routine->workspace_bytes());
    routines_.push_back(std::move(routine));
  }

  void launch(std::span<void* const> addresses, Stream) override {
    fault_flag_.take();  // of a run that was interrupted
    for (const auto& routine : routines_) {
      InterruptCheck::poll();
      routine->run(addresses, queue_.workspace());
    }
    if (const std::optional<int> data_check = fault_flag_.take()) queue_.report(plan_.data_checks.at(*data_check));
    // The report may come from an earlier segment of this run, whose NaNs this one has just overwritten.
    if (!plan_.data_checks.empty() && queue_.has_fault()) poison_outputs(addresses);
  }

 private:
  void poison_outputs(std::span<void* const> addresses) const {
    for (size_t k = 0; k < plan_.outputs.size(); ++k) {
      const PlanPort& output = plan_.outputs[k];
      if (!is_float(output.dtype)) continue;
      uint64_t bits = 0;
      store_scalar(&bits, output.dtype, 0, std::nan(""));
      // An extent can be negative while a size that it uses has yet to be measured.
      const Dims dims = evaluate(output.shape, sizes_);
      if (std::ranges::any_of(dims, [](int64_t extent) { return extent < 0; })) continue;
      fill(addresses[plan_.inputs.size() + k], bits, element_count(dims), size_of(output.dtype));
    }
  }

  const Plan& plan_;
  Sizes sizes_;
  HostQueue& queue_;
  FaultFlag fault_flag_;
  std::vector<std::unique_ptr<Routine>> routines_;
};

class HostExecutable final : public Executable {
 public:
  HostExecutable(const Plan& plan, std::span<const PlanStep> steps, std::shared_ptr<PackedWeights> packed)
      : plan_(plan), weights_(plan, std::move(packed)) {
    kernels_.reserve(steps.size());
    for (const PlanStep& step : steps) {
      for (Kernel& kernel : unpack_kernels(step.kernel)) kernels_.push_back(std::move(kernel));
    }
  }

  std::unique_ptr<Launcher> prepare(const Sizes& sizes, Queue& queue) const override {
    auto launcher = std::make_unique<HostLauncher>(plan_, sizes, dynamic_cast<HostQueue&>(queue));
    for (const Kernel& kernel : kernels_) {
      InterruptCheck::poll();
      launcher->append(std::visit([&](const auto& work) { return routine_for(work, sizes, *launcher); }, kernel));
    }
    return launcher;
  }

 private:
  static std::unique_ptr<Routine> routine_for(const loops::Program& program, const Sizes& sizes,
                                              HostLauncher& launcher) {
    return prepare_loops(program, sizes, &launcher.fault_flag());
  }

  static std::unique_ptr<Routine> routine_for(const StandaloneTask& task, const Sizes& sizes, HostLauncher&) {
    return prepare_standalone(task, sizes);
  }

  static std::unique_ptr<Routine> routine_for(const Attention& attention, const Sizes& sizes, HostLauncher& launcher) {
    return prepare_attention(attention, sizes, launcher.fault_flag());
  }

  static std::unique_ptr<Routine> routine_for(const PluginTask& task, const Sizes& sizes, HostLauncher& launcher) {
    return prepare_plugin(task, sizes, &launcher.queue());
  }

  std::unique_ptr<Routine> routine_for(const PackedMatmul& product, const Sizes& sizes, HostLauncher&) const {
    return packed_matmul::prepare(product, sizes, weights_);
  }

  std::unique_ptr<Routine> routine_for(const IntegerMatmul& product, const Sizes& sizes, HostLauncher&) const {
    return integer_matmul::prepare(product, sizes, weights_);
  }

  /// A product stores fp32. Its narrow stores, and so its checks, are in the loop program that follows it.
  template <class Product>
  std::unique_ptr<Routine> routine_for(const Product& task, const Sizes& sizes, HostLauncher&) const {
    return prepare_product(task, sizes, weights_);
  }

  const Plan& plan_;
  std::vector<Kernel> kernels_;
  mutable WeightCache weights_;
};

}  // namespace

std::unique_ptr<Queue> make_host_queue() { return std::make_unique<HostQueue>(); }

std::unique_ptr<Executable> load_plan(const Plan& plan, std::span<const PlanStep> steps,
                                      std::shared_ptr<PackedWeights> packed) {
  return std::make_unique<HostExecutable>(plan, steps, std::move(packed));
}

}  // namespace ingot::cpu
