// Readies a plan's kernels for a set of sizes, and runs them.
#include "cpu/executable.h"

#include <algorithm>
#include <atomic>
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
#include "loops/transform.h"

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
  void end_run() override { cpu::end_run(); }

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
    // A decoder needs a little more for each token. Pages that are never touched cost nothing.
    if (bytes > workspace_.bytes()) workspace_ = Tensor(DType::U8, {static_cast<int64_t>(bytes + bytes / 2)});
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

/// One place in the running order.
struct Use {
  size_t kernel = 0;
  /// Those that the kernel knows by their positions here; absent if it has the plan's ids.
  std::optional<std::vector<BufferId>> buffers;
};

/// Gives a loop program's or an attention's buffers new ids from 0, so that equal layers become equal kernels.
std::optional<std::vector<BufferId>> renumber(Kernel& kernel) {
  std::vector<BufferId> buffers;
  const auto change = [&](BufferId& id) {
    if (std::ranges::count(buffers, id) == 0) buffers.push_back(id);
    id = static_cast<BufferId>(std::ranges::find(buffers, id) - buffers.begin());
  };
  std::vector<loops::Program*> programs = {std::get_if<loops::Program>(&kernel)};
  if (auto* attention = std::get_if<Attention>(&kernel)) {
    programs = {&attention->logits, &attention->weights, &attention->epilogue};
    for (View* view : {&attention->q, &attention->k, &attention->v}) change(view->buffer);
  }
  if (programs[0] == nullptr) return std::nullopt;
  for (loops::Program* program : programs) {
    for (loops::Operand& operand : program->operands) change(operand.buffer);
  }
  return buffers;
}

class HostLauncher final : public Launcher {
 public:
  HostLauncher(const Plan& plan, const std::vector<Use>& uses, Sizes sizes, HostQueue& queue)
      : plan_(plan), uses_(uses), sizes_(std::move(sizes)), queue_(queue) {
    for (const Use& use : uses)
      own_addresses_.resize(std::max(own_addresses_.size(), use.buffers ? use.buffers->size() : 0));
  }

  FaultFlag& fault_flag() { return fault_flag_; }
  const Queue& queue() const { return queue_; }

  /// That of the next kernel, or null if it has nothing to do.
  void append(std::unique_ptr<Routine> routine) {
    if (routine) queue_.reserve(routine->workspace_bytes());
    routines_.push_back(std::move(routine));
  }

  void launch(std::span<void* const> addresses, Stream) override {
    begin_work();
    fault_flag_.take();  // of a run that was interrupted
    for (const auto& [kernel, buffers] : uses_) {
      if (!routines_[kernel]) continue;
      InterruptCheck::poll();
      if (buffers) std::ranges::transform(*buffers, own_addresses_.begin(), [&](BufferId id) { return addresses[id]; });
      routines_[kernel]->run(buffers ? own_addresses_ : addresses, queue_.workspace());
    }
    if (const std::optional<int> data_check = fault_flag_.take()) queue_.report(plan_.data_checks.at(*data_check));
    // The report may come from an earlier segment of this run, whose NaNs this one has just overwritten.
    if (!plan_.data_checks.empty() && queue_.has_fault()) poison_outputs(addresses);
  }

 private:
  void poison_outputs(std::span<void* const> addresses) const {
    for (size_t k = 0; k < plan_.results(); ++k) {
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
  const std::vector<Use>& uses_;
  Sizes sizes_;
  HostQueue& queue_;
  FaultFlag fault_flag_;
  std::vector<std::unique_ptr<Routine>> routines_;  // by kernel
  std::vector<void*> own_addresses_;
};

class HostExecutable final : public Executable {
 public:
  HostExecutable(const Plan& plan, std::span<const PlanStep> steps, std::shared_ptr<PackedWeights> packed)
      : plan_(plan), weights_(plan, std::move(packed)) {
    std::map<std::string, size_t> known;
    for (const PlanStep& step : steps) {
      for (Kernel& kernel : unpack_kernels(step.kernel)) {
        // Fewer axes leave less to do for each new shape.
        if (auto* program = std::get_if<loops::Program>(&kernel)) *program = loops::coalesce(*program);
        Use& use = uses_.emplace_back(Use{kernels_.size(), renumber(kernel)});
        if (use.buffers) use.kernel = known.try_emplace(pack_kernels({kernel}), use.kernel).first->second;
        if (use.kernel == kernels_.size()) kernels_.push_back(std::move(kernel));
      }
    }
  }

  std::unique_ptr<Launcher> prepare(const Sizes& sizes, Queue& queue) const override {
    begin_work();
    auto launcher = std::make_unique<HostLauncher>(plan_, uses_, sizes, dynamic_cast<HostQueue&>(queue));
    std::vector<std::unique_ptr<Routine>> routines(kernels_.size());
    const auto ready = [&](size_t k) {
      routines[k] = std::visit([&](const auto& work) { return routine_for(work, sizes, *launcher); }, kernels_[k]);
    };
    // A new shape would otherwise cost a small model as much as its run on many threads. The first time packs weights,
    // for which each routine needs the whole team.
    std::vector<size_t> shared;
    const bool is_first = !has_prepared_.exchange(true);
    for (size_t k = 0; k < kernels_.size(); ++k) {
      InterruptCheck::poll();
      if (is_first || !readies_on_any_thread(kernels_[k])) {
        ready(k);
      } else {
        shared.push_back(k);
      }
    }
    share_out(shared.size(), [&](size_t k) { ready(shared[k]); });
    for (std::unique_ptr<Routine>& routine : routines) launcher->append(std::move(routine));
    return launcher;
  }

 private:
  /// oneDNN and plugins look at the thread that they are called on.
  static bool readies_on_any_thread(const Kernel& kernel) {
    return std::holds_alternative<loops::Program>(kernel) || std::holds_alternative<Attention>(kernel) ||
           std::holds_alternative<PackedMatmul>(kernel) || std::holds_alternative<IntegerMatmul>(kernel);
  }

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
  std::vector<Kernel> kernels_;  // equal layers share one, so that a new shape readies it once
  std::vector<Use> uses_;
  mutable WeightCache weights_;
  mutable std::atomic<bool> has_prepared_ = false;
};

}  // namespace

std::unique_ptr<Queue> make_host_queue() { return std::make_unique<HostQueue>(); }

std::unique_ptr<Executable> load_plan(const Plan& plan, std::span<const PlanStep> steps,
                                      std::shared_ptr<PackedWeights> packed) {
  return std::make_unique<HostExecutable>(plan, steps, std::move(packed));
}

}  // namespace ingot::cpu
