#include "analysis/profile/workload.h"

#include "analysis/check/stepper.h"
#include "runtime/segments.h"

namespace ingot::profiling {

template <class Run>
double Workload::time_call(const Run& run) {
  const double seconds = wall_seconds(run);
  if (executor_.ignored_overflow()) overflow_ = executor_.ignored_overflow();
  return seconds;
}

Workload::Workload(const Plans& plans, const Tensors& inputs)
    : choice_(checking::choose(*plans, inputs)), executor_(plans) {
  for (const auto& [name, input] : inputs) inputs_[name] = executor_.upload(input);
  for (const PlanPort& port : std::span(plan().outputs).first(plan().results())) {
    const Dims dims = runtime::largest_dims(plan(), port, choice_.sizes);
    const Memory memory = plans->device().allocate(element_count(dims) * size_of(port.dtype));
    outputs_[port.name] = {port.dtype, dims, memory.get(), memory};
  }
  executor_.time(inputs_, outputs_, 1);
  results_ = outputs_;
  for (const auto& [name, dims] : executor_.result_shapes()) results_[name].dims = dims;
}

Timer Workload::timer() {
  return [this](int runs) { return executor_.time(inputs_, outputs_, runs); };
}

runtime::StepTimes Workload::time_steps() { return executor_.time_steps(inputs_, outputs_); }

double Workload::time_device_call() {
  return time_call([&] { executor_.run(inputs_, executor_.queue().stream(), runtime::OnFault::Ignore); });
}

double Workload::time_host_call(const Tensors& inputs) {
  return time_call([&] { executor_.run(inputs, runtime::OnFault::Ignore); });
}

double Workload::time_upload(const Tensors& inputs) {
  Queue& queue = executor_.queue();
  return wall_seconds([&] {
    for (const auto& [name, input] : inputs) {
      if (input.bytes() > 0) queue.upload(inputs_.at(name).data, input.data(), input.bytes(), queue.stream());
    }
    queue.wait();
  });
}

double Workload::time_download() {
  return wall_seconds([&] {
    for (const auto& [name, result] : results_) executor_.download(result, executor_.queue().stream());
  });
}

int64_t Workload::result_bytes() const {
  int64_t bytes = 0;
  for (const auto& [name, result] : results_) {
    bytes += element_count(result.dims) * static_cast<int64_t>(size_of(result.dtype));
  }
  return bytes;
}

}  // namespace ingot::profiling
