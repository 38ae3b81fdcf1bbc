#include "analysis/check/stepper.h"

#include "analysis/check/values.h"
#include "base/error.h"
#include "base/levels.h"
#include "base/tensors.h"

namespace ingot::checking {

runtime::Choice choose(runtime::PlanSet& plans, const Tensors& inputs) {
  const Signature& signature = plans.signature();
  const Tensors all = signature.with_starting_states(inputs);
  std::vector<const Dims*> shapes(signature.input_count());
  for (size_t k = 0; k < shapes.size(); ++k) shapes[k] = &all.at(signature.input(k).name).dims();
  return plans.choose({shapes, [&](size_t k) { return all.at(signature.input(k).name); }});
}

Stepper::Stepper(runtime::PlanSet& plans, const Tensors& inputs)
    : device_(plans.device()),
      choice_(choose(plans, inputs)),
      queue_(device_.make_queue()),
      activations_(device_, *queue_),
      due_(choice_.loaded->plan.steps.size()) {
  for (const PlanStep& step : choice_.loaded->plan.steps) {
    if (step.read_back)
      fail(ErrorKind::Unsupported,
           "cannot follow a plan step by step if it has a loop, or its data decides a size or a branch: {}",
           step.summary);
  }
  place_buffers(inputs);
  schedule_reads();
}

void Stepper::place_buffers(const Tensors& inputs) {
  const Plan& plan = choice_.loaded->plan;
  addresses_.resize(plan.buffers.size());
  activations_.place(*choice_.loaded, choice_.sizes, addresses_);
  activations_.set_draw({}, queue_->stream());
  for (BufferId port = 0; port < plan.inputs.size() + plan.outputs.size(); ++port)
    addresses_[port] = activations_.staging(plan, port, plan.bytes_of(port, choice_.sizes));
  for (size_t k = 0; k < plan.inputs.size(); ++k) {
    const Tensor& input = inputs.at(plan.inputs[k].name);
    if (input.bytes() > 0) queue_->upload(addresses_[k], input.data(), input.bytes(), queue_->stream());
  }
  queue_->wait();
}

// A step may list a buffer that only its fallback writes. One that a later step reads is sure to be written.
void Stepper::schedule_reads() {
  const Plan& plan = choice_.loaded->plan;
  std::vector<int> last_write(plan.buffers.size(), -1), last_read = last_write;
  for (int step = 0; step < plan.steps.size(); ++step) {
    for (const BufferId buffer : plan.steps[step].writes) last_write[buffer] = step;
    for (const BufferId buffer : plan.steps[step].reads) last_read[buffer] = step;
  }
  for (const StoredTensor& tensor : plan.tensors) {
    const int step = last_write[tensor.buffer];
    const bool is_used = last_read[tensor.buffer] > step || plan.buffers[tensor.buffer].kind == Buffer::Kind::Output;
    if (step >= 0 && is_used) due_[step].push_back(&tensor);
  }
}

std::multiset<std::string> Stepper::names() const {
  std::multiset<std::string> names;
  for (const auto& tensors : due_) {
    for (const StoredTensor* tensor : tensors) names.insert(tensor->name);
  }
  return names;
}

const std::vector<const StoredTensor*>& Stepper::advance() {
  const Plan& plan = choice_.loaded->plan;
  const std::unique_ptr<Executable> executable = device_.load(plan, {&plan.steps[next_], 1});
  const std::unique_ptr<Launcher> launcher = executable->prepare(choice_.sizes, *queue_);
  launcher->launch(addresses_, queue_->stream());
  queue_->wait();
  if (const auto fault = queue_->take_fault(); fault && fault->kind == DataCheck::Kind::Overflow && !overflow_)
    overflow_ = fault->node;
  return due_[next_++];
}

Tensor Stepper::read(const StoredTensor& tensor) {
  const Dims dims = evaluate(tensor.shape, choice_.sizes), strides = evaluate(tensor.strides, choice_.sizes);
  if (element_count(dims) == 0) return {tensor.storage, dims};
  const std::byte* first = static_cast<const std::byte*>(addresses_[tensor.buffer]) +
                           tensor.offset.evaluate(choice_.sizes) * size_of(tensor.storage);
  Tensor span;
  if (!device_.is_host()) {
    int64_t count = 1;
    for (size_t axis = 0; axis < dims.size(); ++axis) count += (dims[axis] - 1) * strides[axis];
    span = Tensor(tensor.storage, {count});
    queue_->download(span.data(), first, span.bytes(), queue_->stream());
    queue_->wait();
    first = span.data();
  }
  Tensor result = gathered(first, tensor.storage, dims, strides);
  if (tensor.exponent == 0 && !has_levels(tensor.storage)) return result;
  result = converted(result, DType::F32);
  for (float& value : std::span(result.data<float>(), result.count()))
    value = static_cast<float>(std::ldexp(value * tensor.scale, -tensor.exponent));
  return result;
}

Tensors capture(runtime::PlanSet& plans, const Tensors& inputs, const std::set<std::string>& names) {
  Stepper stepper(plans, inputs);
  auto remaining = std::ranges::count_if(stepper.names(), [&](const std::string& n) { return names.contains(n); });
  Tensors found;
  while (remaining > 0) {
    for (const StoredTensor* tensor : stepper.advance()) {
      if (!names.contains(tensor->name)) continue;
      // Of a tensor and its narrow copy, the copy is what does harm.
      const auto known = found.find(tensor->name);
      if (known == found.end() || size_of(tensor->storage) < sizeof(float)) found[tensor->name] = stepper.read(*tensor);
      --remaining;
    }
  }
  return found;
}

}  // namespace ingot::checking
