// The state of one context: its queue, its arena, and its plans readied for the shapes that it has met.
#pragma once

#include "runtime/binding_cache.h"
#include "runtime/context_memory.h"
#include "runtime/fault_monitor.h"
#include "runtime/memory_pool.h"
#include "runtime/plan_set.h"
#include "runtime/segments.h"
#include "runtime/states.h"

namespace ingot::runtime {

/// It holds until the executor's next call.
struct StepTimes {
  const Device& device;
  const Plan& plan;
  Sizes sizes;  // the data-dependent ones included
  std::vector<SegmentTime> steps;

  PlanStep launched(size_t step) const { return device.as_launched(plan.steps[step], sizes); }
  /// Of the buffers that a step reads and writes.
  int64_t bytes(const PlanStep& step) const;
};

/// A copy on the host, ready on return.
Tensor download(Queue& queue, const DeviceTensor& tensor, Stream stream);

/// What a run does when a check fires.
enum class OnFault : uint8_t {
  Recover,  // for users: widens the engine and runs again where that helps, and throws otherwise; states advance
  Raise,    // for analyses of the plans as they are
  Ignore    // for inputs that are made up
};

/// Used by one thread at a time. The public Context documents the calls.
class Executor {
 public:
  /// Without a seed, as in analyses, every run draws the same random numbers.
  explicit Executor(std::shared_ptr<PlanSet> plans, std::optional<uint64_t> seed = std::nullopt);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  Tensors run(const Tensors& inputs, OnFault on_fault = OnFault::Raise);
  DeviceTensors run(const DeviceTensors& inputs, Stream stream, OnFault on_fault = OnFault::Raise);
  void run_into(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream);
  /// The node that the last run with OnFault::Ignore overflowed at, if it did.
  const std::optional<std::string>& ignored_overflow() const { return ignored_overflow_; }
  /// Allocates nothing for shapes that it has met lately.
  void enqueue(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream);
  void enqueue(const DeviceTensors& inputs, const OutputAllocator& allocate, Stream stream);
  void wait();
  /// `host_seconds`, if given, gets the time that enqueueing took.
  double time(const DeviceTensors& inputs, const DeviceTensors& outputs, int runs, double* host_seconds = nullptr);
  StepTimes time_steps(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream);
  /// On the queue's own stream. As with `time`, a fault is not reported.
  StepTimes time_steps(const DeviceTensors& inputs, const DeviceTensors& outputs);
  Shapes output_shapes(const Shapes& inputs);
  Shapes known_output_shapes(const Shapes& inputs);
  Shapes result_shapes() const;

  DeviceTensor upload(const Tensor& tensor);
  Tensor download(const DeviceTensor& tensor, Stream stream);
  Queue& queue() { return *queue_; }
  /// Waits for the other's runs, and goes on with its states, and the random numbers that it would have drawn.
  void take_over_from(Executor& other) {
    other.wait();
    runs_ = other.runs_;
    states_.swap(other.states_);
  }
  void reset() { states_.reset(); }

 private:
  enum class Where : uint8_t { Nowhere, Host, Device };

  template <class T, class Accept, class ToHost>
  void accept_inputs(const std::map<std::string, T>& inputs, Accept accept, ToHost to_host);
  void accept_input(size_t k, DType dtype, const Dims& dims, void* data);
  Binding& bind_device_inputs(const DeviceTensors& inputs, Stream stream);
  Binding& bind_buffers(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream);
  Binding& bind(Where inputs, Stream stream);
  Tensor input_value(size_t k, Where where, Stream stream);
  const Sizes& result_sizes(const Binding& binding) const;
  Dims result_dims(const Binding& binding, size_t output) const;
  size_t result_bytes(const Binding& binding, size_t port) const;
  std::unique_ptr<Launcher> prepare(const Executable& executable, Binding& binding);
  bool is_state(size_t port) const;
  void commit_states(const Binding& binding, Stream stream);
  bool needs_staging(const Binding& binding, size_t port) const;
  void launch(Binding& binding, Stream stream);
  void anticipate();
  void deliver(const Binding& binding, Stream stream);
  std::optional<DataCheck> try_launch(Binding& binding, Stream stream, OnFault on_fault);
  std::optional<DataCheck> wait_for_fault();
  std::optional<DataCheck> complete(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream);
  bool recover(const std::optional<DataCheck>& fault, Stream stream, OnFault on_fault);
  void conclude(const std::optional<DataCheck>& fault, OnFault on_fault);
  void begin_run();
  void follow_engine();
  bool is_captured() const { return memory_.is_pinned(); }
  void discard_reports();
  StepTimes repeat_in_steps(Binding& binding);

  std::shared_ptr<PlanSet> plans_;
  const Signature& signature_;
  std::unique_ptr<Queue> queue_;
  FaultMonitor faults_{*queue_};
  std::shared_ptr<MemoryPool> results_;
  std::shared_ptr<MemoryPool> mapped_;  // host memory that kernels reach
  ContextMemory memory_{plans_->device(), *queue_};
  States states_{signature_, plans_->device(), *queue_};
  BindingCache bindings_{*queue_};

  int generation_ = plans_->generation();  // of the bindings
  std::optional<uint64_t> seed_;
  uint64_t runs_ = 0;
  bool has_enqueued_ = false;
  bool is_widened_ = plans_->widening().widens();
  std::optional<std::string> ignored_overflow_;

  // The call in progress.
  std::vector<const Dims*> shapes_;  // by input
  std::vector<void*> data_;          // by port
  std::vector<size_t> capacities_;   // by port: the bytes of the caller's buffer for a late output
  std::map<size_t, Tensor> values_;  // of the inputs read so far
};

}  // namespace ingot::runtime
