// The executor's timed runs, whole and step by step.
#include <chrono>

#include "runtime/executor.h"

namespace ingot::runtime {

int64_t StepTimes::bytes(const PlanStep& step) const {
  int64_t sum = 0;
  for (const auto* buffers : {&step.reads, &step.writes}) {
    for (const BufferId id : *buffers) sum += plan.buffers[id].bytes.evaluate(sizes);
  }
  return sum;
}

void Executor::discard_reports() {
  queue_->take_fault();
  conclude(std::nullopt, OnFault::Raise);
}

double Executor::time(const DeviceTensors& inputs, const DeviceTensors& outputs, int runs, double* host_seconds) {
  begin_run();
  const Stream stream = queue_->stream();
  const double seconds = queue_->time([&] {
    const auto start = std::chrono::steady_clock::now();
    for (int k = 0; k < runs; ++k) {
      Binding& binding = bind_buffers(inputs, outputs, stream);
      try_launch(binding, stream, OnFault::Ignore);
      deliver(binding, stream);
    }
    if (host_seconds) *host_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  });
  queue_->wait();
  discard_reports();
  return seconds;
}

// The whole run orders the steps after the caller's stream, and settles the addresses.
StepTimes Executor::time_steps(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream) {
  run_into(inputs, outputs, stream);
  return repeat_in_steps(bindings_.latest());
}

StepTimes Executor::time_steps(const DeviceTensors& inputs, const DeviceTensors& outputs) {
  time(inputs, outputs, 1);
  return repeat_in_steps(bindings_.latest());
}

StepTimes Executor::repeat_in_steps(Binding& binding) {
  const Plan& plan = binding.choice.loaded->plan;
  if (!binding.step_launcher) {
    binding.steps = load_steps(plans_->device(), plan);
    binding.step_launcher = prepare(*binding.steps, binding);
  }
  auto& steps = dynamic_cast<SegmentLauncher&>(*binding.step_launcher);
  steps.launch(binding.addresses, queue_->stream());  // new sizes or addresses cost time at their first launch
  queue_->wait();
  std::vector<SegmentTime> times = steps.time_segments(binding.addresses);
  discard_reports();  // of an input that shares its memory with an output, and so has changed
  return {plans_->device(), plan, steps.sizes(), std::move(times)};
}

}  // namespace ingot::runtime
