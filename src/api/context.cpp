#include "api/context_impl.h"
#include "api/devices.h"

namespace ingot {
namespace {

template <class Impl, class Call>
auto in_turn(const std::unique_ptr<Impl>& impl, const Call& call) {
  if (!impl) fail("this context has been moved from");
  const std::lock_guard lock(impl->mutex);
  const api::EngineScope scope(*impl->environment);
  return reporting_errors([&] { return call(*impl->latest); });
}

template <class Impl, class Inputs, class Call>
auto in_turn(const std::unique_ptr<Impl>& impl, const Inputs& inputs, const Call& call) {
  return in_turn(impl, [&](runtime::Executor&) { return call(impl->executor_for(inputs)); });
}

void check_copy(const Tensor& host, const DeviceTensor& device) {
  if (host.dtype() != device.dtype || host.dims() != device.dims) {
    fail("expected the same type and shape on both sides of a copy, found {} {} on the host and {} {} on the device",
         name_of(host.dtype()), to_string(host.dims()), name_of(device.dtype), to_string(device.dims));
  }
  if (device.data == nullptr && host.count() > 0) fail("expected the address of {} elements, found null", host.count());
}

}  // namespace

using runtime::Executor;
using runtime::OnFault;

Context::Context(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

Tensors Context::run(const Tensors& inputs) {
  return in_turn(impl_, inputs, [&](Executor& executor) { return executor.run(inputs, OnFault::Recover); });
}

DeviceTensors Context::run(const DeviceTensors& inputs, Stream stream) {
  return in_turn(impl_, inputs, [&](Executor& executor) { return executor.run(inputs, stream, OnFault::Recover); });
}

void Context::run_into(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream) {
  in_turn(impl_, inputs, [&](Executor& executor) { executor.run_into(inputs, outputs, stream); });
}

TrialRun Context::try_out(const DeviceTensors& inputs) {
  return in_turn(impl_, inputs, [&](Executor& executor) {
    return TrialRun{executor.run(inputs, executor.queue().stream(), OnFault::Ignore), executor.ignored_overflow()};
  });
}

void Context::enqueue(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream) {
  in_turn(impl_, inputs, [&](Executor& executor) { executor.enqueue(inputs, outputs, stream); });
}

void Context::enqueue_allocating(const DeviceTensors& inputs, const OutputAllocator& allocate, Stream stream) {
  in_turn(impl_, inputs, [&](Executor& executor) { executor.enqueue(inputs, allocate, stream); });
}

void Context::wait() {
  in_turn(impl_, [](Executor& executor) { executor.wait(); });
}

void Context::reset() {
  in_turn(impl_, [](Executor& executor) { executor.reset(); });
}

Shapes Context::output_shapes(const Shapes& inputs) {
  return in_turn(impl_, inputs, [&](Executor& executor) { return executor.output_shapes(inputs); });
}

Shapes Context::known_output_shapes(const Shapes& inputs) {
  return in_turn(impl_, inputs, [&](Executor& executor) { return executor.known_output_shapes(inputs); });
}

Shapes Context::result_shapes() {
  return in_turn(impl_, [](Executor& executor) { return executor.result_shapes(); });
}

DeviceTensor Context::upload(const Tensor& tensor) {
  return in_turn(impl_, [&](Executor& executor) { return executor.upload(tensor); });
}

Tensor Context::download(const DeviceTensor& tensor) {
  return in_turn(impl_, [&](Executor& executor) { return executor.download(tensor, executor.queue().stream()); });
}

void Context::upload(const Tensor& from, const DeviceTensor& to) {
  check_copy(from, to);
  in_turn(impl_, [&](Executor& executor) {
    executor.queue().upload(to.data, from.data(), from.bytes(), executor.queue().stream());
    executor.wait();
  });
}

void Context::download(const DeviceTensor& from, const Tensor& to) {
  check_copy(to, from);
  in_turn(impl_, [&](Executor& executor) {
    executor.queue().download(to.data(), from.data, to.bytes(), executor.queue().stream());
    executor.wait();
  });
}

Tensor download(const DeviceTensor& tensor, const std::string& device) {
  return reporting_errors([&] { return runtime::download(*api::open_device(device)->make_queue(), tensor, 0); });
}

Stream Context::stream() {
  return in_turn(impl_, [&](Executor&) { return impl_->plain->queue().stream(); });
}

double Context::time(const DeviceTensors& inputs, const DeviceTensors& outputs, int runs) {
  if (runs < 1) fail("expected at least one run to time, found {}", runs);
  return in_turn(impl_, inputs, [&](Executor& executor) { return executor.time(inputs, outputs, runs); });
}

RunTime Context::time_run(const DeviceTensors& inputs, const DeviceTensors& outputs) {
  RunTime time;
  time.device =
      in_turn(impl_, inputs, [&](Executor& executor) { return executor.time(inputs, outputs, 1, &time.enqueue); });
  return time;
}

std::vector<StepTime> Context::time_steps(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream) {
  return in_turn(impl_, inputs, [&](Executor& executor) {
    const runtime::StepTimes timed = executor.time_steps(inputs, outputs, stream);
    std::vector<StepTime> steps;
    for (size_t k = 0; k < timed.steps.size(); ++k) {
      const PlanStep step = timed.launched(k);
      steps.push_back({step.origins, step.summary, step.operations.evaluate(timed.sizes), timed.bytes(step),
                       timed.steps[k].seconds});
    }
    return steps;
  });
}

}  // namespace ingot
