#include "runtime/executor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/tensors.h"
#include "runtime/checks.h"
#include "runtime/faults.h"
#include "runtime/host_ports.h"
#include "runtime/underflow.h"

namespace ingot::runtime {
namespace {

/// Lets a caller hold the results of a few runs, and still find the next run's memory in the pool.
constexpr size_t kIdleResultsPerOutput = 4;

void check_address(std::string_view role, const TensorInfo& port, const Dims& dims, const void* data) {
  if (data == nullptr && element_count(dims) > 0) {
    fail("{} '{}': expected the address of {} elements, found null", role, port.name, element_count(dims));
  }
}

}  // namespace

Executor::Executor(std::shared_ptr<PlanSet> plans, std::optional<uint64_t> seed)
    : plans_(std::move(plans)),
      signature_(plans_->signature()),
      queue_(plans_->device().make_queue()),
      results_(std::make_shared<MemoryPool>(plans_->device(), kIdleResultsPerOutput * signature_.outputs.size())),
      mapped_(plans_->device().is_host()
                  ? results_
                  : std::make_shared<MemoryPool>(
                        plans_->device(), signature_.inputs.size() + kIdleResultsPerOutput * signature_.outputs.size(),
                        &Device::allocate_mapped)),
      seed_(seed),
      shapes_(signature_.input_count()),
      data_(shapes_.size() + signature_.outputs.size() + signature_.states.size()),
      capacities_(data_.size()) {}

// The launchers and the memory go before the queue does, so its own wait would come too late.
Executor::~Executor() {
  try {
    queue_->wait();
  } catch (const Error& error) {
    log(Severity::Debug, fmt::format("a context's last work failed: {}", error.what()));
  }
}

// Gives each input to `accept`, apart from those that replace a state.
template <class T, class Accept, class ToHost>
void Executor::accept_inputs(const std::map<std::string, T>& inputs, Accept accept, ToHost to_host) {
  states_.begin();
  size_t replaced = 0;
  for (const auto& [name, input] : inputs) {
    if (!states_.has(name)) continue;
    states_.replace(name, to_host(name, input));
    ++replaced;
  }
  if (replaced == 0) {
    for_each_port("input", signature_.inputs, inputs, accept);
  } else {
    std::map<std::string, const T*> rest;
    for (const auto& [name, input] : inputs) {
      if (!states_.has(name)) rest[name] = &input;
    }
    for_each_port("input", signature_.inputs, rest, [&](size_t k, const T* input) { accept(k, *input); });
  }
  states_.complete(shapes_);
}

Tensors Executor::run(const Tensors& inputs, OnFault on_fault) {
  begin_run();
  const Stream stream = queue_->stream();
  const size_t first_output = shapes_.size();
  HostPorts host(plans_->device(), *queue_, *mapped_);
  Tensors outputs;
  std::optional<DataCheck> fault;
  do {
    accept_inputs(
        inputs, [&](size_t k, const Tensor& input) { accept_input(k, input.dtype(), input.dims(), input.data()); },
        [](const std::string&, const Tensor& input) { return input; });
    Binding& binding = bind(Where::Host, stream);
    const Plan& plan = binding.choice.loaded->plan;
    std::vector<Tensor> rooms;
    for (size_t k = 0; k < signature_.outputs.size(); ++k) {
      const size_t port = first_output + k;
      rooms.push_back(host.room_for(plan, port, binding.is_late[port] ? Dims{0} : binding.dims[port]));
      data_[port] = rooms.back().data();
    }
    for (size_t port = 0; port < data_.size() && !plans_->device().is_host(); ++port) {
      if (is_state(port)) continue;
      if (void* const mapped = host.map(plan, port, data_[port], binding.bytes[port])) {
        data_[port] = mapped;
        continue;
      }
      void* const on_device = memory_.staging(plan, port, binding.bytes[port]);
      if (port < first_output && binding.bytes[port] > 0) {
        queue_->upload(on_device, data_[port], binding.bytes[port], stream);
      }
      data_[port] = on_device;
    }
    fault = try_launch(binding, stream, on_fault);
    if (fault) continue;
    anticipate();
    for (size_t k = 0; k < rooms.size(); ++k) {
      const void* const computed = binding.addresses[first_output + k];
      const Dims dims = result_dims(binding, k);
      const Tensor result = dims == rooms[k].dims() ? rooms[k] : Tensor(rooms[k].dtype(), dims);
      if (result.data() != computed && result.bytes() > 0)
        queue_->download(result.data(), computed, result.bytes(), stream);
      outputs[signature_.outputs[k].name] = result;
    }
    fault = wait_for_fault();
  } while (recover(fault, stream, on_fault));
  conclude(fault, on_fault);
  if (on_fault == OnFault::Recover) commit_states(bindings_.latest(), stream);
  return outputs;
}

DeviceTensors Executor::run(const DeviceTensors& inputs, Stream stream, OnFault on_fault) {
  begin_run();
  DeviceTensors outputs;
  std::optional<DataCheck> fault;
  do {
    outputs.clear();
    Binding& binding = bind_device_inputs(inputs, stream);
    const auto take_results = [&](bool late) {
      for (size_t k = 0; k < signature_.outputs.size(); ++k) {
        const size_t port = shapes_.size() + k;
        if (binding.is_late[port] != late) continue;
        capacities_[port] = late ? result_bytes(binding, port) : binding.bytes[port];
        DeviceTensor& output = outputs[signature_.outputs[k].name];
        if (!output.owner) {  // a model may list one output twice
          const size_t room = memory_.room_for_port(binding.choice.loaded->plan, port, capacities_[port]);
          const Memory memory = results_->take(capacities_[port], room, stream);
          output = {signature_.outputs[k].dtype, {}, memory.get(), memory};
        }
        data_[port] = output.data;
      }
    };
    take_results(false);
    fault = try_launch(binding, stream, on_fault);
    if (fault) continue;
    anticipate();
    take_results(true);
    deliver(binding, stream);
    for (size_t k = 0; k < signature_.outputs.size(); ++k)
      outputs[signature_.outputs[k].name].dims = result_dims(binding, k);
    fault = wait_for_fault();
  } while (recover(fault, stream, on_fault));
  conclude(fault, on_fault);
  if (on_fault == OnFault::Recover) commit_states(bindings_.latest(), stream);
  return outputs;
}

void Executor::run_into(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream) {
  begin_run();
  conclude(complete(inputs, outputs, stream), OnFault::Recover);
}

// An output may lie over an input, so nothing is delivered while the run might have to be repeated.
std::optional<DataCheck> Executor::complete(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream) {
  while (true) {
    Binding& binding = bind_buffers(inputs, outputs, stream);
    std::optional<DataCheck> fault = try_launch(binding, stream, OnFault::Recover);
    const bool has_run = !fault;
    if (has_run) {
      anticipate();
      fault = wait_for_fault();
    }
    if (recover(fault, stream, OnFault::Recover)) continue;
    if (has_run) deliver(binding, stream);
    if (!fault) commit_states(binding, stream);
    queue_->wait();
    return fault;
  }
}

// A run can be repeated only while the caller's inputs are sure to be there, which takes a wait. So it waits where that
// costs little, or where a fault is likely: at first, and once the model has shown that it can leave fp16's range.
void Executor::enqueue(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream) {
  faults_.raise_earlier();
  const bool is_capturing = queue_->is_capturing(stream);
  if (!is_capturing) follow_engine();
  Binding& binding = bind_buffers(inputs, outputs, stream);
  if (is_capturing && binding.draws)
    fail("a run that draws random numbers cannot be captured into a CUDA graph, since each replay would repeat them");
  const bool has_state = !signature_.states.empty();  // which may advance only if the run succeeds
  if (is_capturing && has_state)
    fail("a run with state cannot be captured into a CUDA graph, since each replay would start from the same state");
  ++runs_;
  const bool is_first = !std::exchange(has_enqueued_, true);
  const bool is_wary = is_first || is_widened_ || faults_.has_lost_run();
  const bool may_recover = binding.is_widenable && !is_capturing && (is_wary || binding.reads_back);
  if (may_recover || has_state || plans_->device().is_host()) {
    faults_.begin_run();
    if (const std::optional<DataCheck> fault = complete(inputs, outputs, stream)) faults_.defer(*fault);
    return conclude(std::nullopt, OnFault::Recover);
  }
  if (const std::optional<DataCheck> fault = try_launch(binding, stream, OnFault::Raise)) raise(*fault);
  deliver(binding, stream);
  if (is_capturing) {
    binding.is_captured = true;
    memory_.pin();
  }
  if (!binding.choice.loaded->plan.data_checks.empty()) faults_.enqueued();
}

// Where the data decides a shape, the run waits for the device anyway.
void Executor::enqueue(const DeviceTensors& inputs, const OutputAllocator& allocate, Stream stream) {
  faults_.raise_earlier();
  const Binding& binding = bind_device_inputs(inputs, stream);
  const Choice& choice = binding.choice;
  const auto results = std::span(choice.loaded->plan.outputs).first(signature_.outputs.size());
  const bool is_known = std::ranges::all_of(results, [&](const PlanPort& port) {
    return std::ranges::count(known_dims(choice.loaded->plan, port.shape, choice.sizes), -1) == 0;
  });
  DeviceTensors outputs;
  if (!is_known) outputs = run(inputs, stream, OnFault::Recover);
  for (size_t k = 0; k < signature_.outputs.size(); ++k) {
    const TensorInfo& info = signature_.outputs[k];
    if (std::ranges::find(signature_.outputs, info.name, &TensorInfo::name) != signature_.outputs.begin() + k) continue;
    DeviceTensor& output = outputs[info.name];
    if (is_known) output = {info.dtype, binding.dims[shapes_.size() + k]};
    void* const memory = allocate(info, output.dims);
    check_address("output", info, output.dims, memory);
    if (const size_t bytes = byte_count(info.name, info.dtype, output.dims); !is_known && bytes > 0)
      queue_->copy(memory, output.data, bytes, stream);
    output.data = memory;
  }
  is_known ? enqueue(inputs, outputs, stream) : queue_->wait();
}

void Executor::wait() {
  queue_->wait();
  faults_.begin_run();
  if (is_captured()) faults_.enqueued();
}

void Executor::begin_run() {
  ++runs_;
  faults_.begin_run();
  follow_engine();
}

void Executor::follow_engine() {
  const int generation = plans_->generation();
  if (generation == generation_) return;
  bindings_.clear();
  generation_ = generation;
  is_widened_ = plans_->widening().widens();
}

/// Gives a fault that is known before the run, or that cut it short.
std::optional<DataCheck> Executor::try_launch(Binding& binding, Stream stream, OnFault on_fault) {
  const Plan& plan = binding.choice.loaded->plan;
  if (std::optional<DataCheck> fault = states_.lend(plan, binding.bytes, data_, stream)) return fault;
  for (const DataCheck& data_check : plan.data_checks) {
    if (data_check.kind != DataCheck::Kind::Underflow || !plans_->device().is_host() || on_fault == OnFault::Ignore)
      break;
    const size_t k = plan.input_of(data_check);
    if (faintest_row(data_[k], binding.dims[k], data_check.floor)) return data_check;
  }
  try {
    launch(binding, stream);
  } catch (const Error&) {
    // What the host then finds wrong with a size is only the effect of a fault.
    std::optional<DataCheck> fault = plan.data_checks.empty() ? std::nullopt : queue_->abandon_run();
    if (!fault || on_fault == OnFault::Ignore) throw;
    return fault;
  } catch (...) {
    if (!plan.data_checks.empty()) queue_->abandon_run();
    throw;
  }
  return std::nullopt;
}

std::optional<DataCheck> Executor::wait_for_fault() {
  queue_->wait();
  return queue_->take_fault();
}

/// Whether the run is to be repeated, on plans that hold its values.
bool Executor::recover(const std::optional<DataCheck>& fault, Stream stream, OnFault on_fault) {
  if (!fault || !fault->needs_new_plans() || on_fault != OnFault::Recover) return false;
  Tensors inputs;
  for (size_t k = 0; k < shapes_.size() && fault->needs_widening(); ++k)
    inputs[signature_.input(k).name] = input_value(k, Where::Device, stream);
  if (!plans_->widen(*fault, inputs, generation_)) return false;
  follow_engine();
  return true;
}

void Executor::conclude(const std::optional<DataCheck>& fault, OnFault on_fault) {
  if (on_fault == OnFault::Recover) faults_.announce_saturation();
  queue_->take_notice();
  queue_->end_run();
  if (is_captured()) faults_.enqueued();  // the caller may launch its graph at any time
  if (on_fault == OnFault::Ignore) {
    ignored_overflow_ = fault && fault->kind == DataCheck::Kind::Overflow ? std::optional(fault->node) : std::nullopt;
  } else if (fault) {
    bindings_.launched = nullptr;
    raise(*fault);
  }
}

Binding& Executor::bind_buffers(const DeviceTensors& inputs, const DeviceTensors& outputs, Stream stream) {
  Binding& binding = bind_device_inputs(inputs, stream);
  for_each_port("output", signature_.outputs, outputs, [&](size_t k, const DeviceTensor& output) {
    const TensorInfo& info = signature_.outputs[k];
    const size_t port = shapes_.size() + k;
    check_type("output", info, output.dtype);
    if (binding.is_late[port]) {
      capacities_[port] = byte_count(info.name, info.dtype, output.dims);
    } else if (output.dims != binding.dims[port]) {
      fail("output '{}': expected a buffer of shape {}, found {}", info.name, to_string(binding.dims[port]),
           to_string(output.dims));
    }
    check_address("output", info, output.dims, output.data);
    data_[port] = output.data;
  });
  return binding;
}

Shapes Executor::output_shapes(const Shapes& inputs) {
  faults_.raise_earlier();
  const auto zeros = [&](const std::string& name, const Dims& dims) {
    return filled(states_.dtype_of(name), dims, int64_t{0});
  };
  accept_inputs(
      inputs, [&](size_t k, const Dims& dims) { shapes_[k] = &dims; }, zeros);
  const Binding& binding = bind(Where::Nowhere, 0);
  Shapes shapes;
  for (size_t k = 0; k < signature_.outputs.size(); ++k) {
    shapes[signature_.outputs[k].name] = binding.dims[shapes_.size() + k];
  }
  return shapes;
}

Shapes Executor::known_output_shapes(const Shapes& inputs) {
  Shapes shapes = output_shapes(inputs);
  const auto& [loaded, sizes] = bindings_.latest().choice;
  for (const PlanPort& port : std::span(loaded->plan.outputs).first(signature_.outputs.size()))
    shapes[port.name] = known_dims(loaded->plan, port.shape, sizes);
  return shapes;
}

Shapes Executor::result_shapes() const {
  if (!bindings_.launched) fail("expected a successful run before asking for the shapes of its results, found none");
  Shapes shapes;
  for (size_t k = 0; k < signature_.outputs.size(); ++k)
    shapes[signature_.outputs[k].name] = result_dims(*bindings_.launched, k);
  return shapes;
}

const Sizes& Executor::result_sizes(const Binding& binding) const {
  const auto* segmented = dynamic_cast<const SegmentLauncher*>(binding.launcher.get());
  return segmented ? segmented->sizes() : binding.choice.sizes;
}

Dims Executor::result_dims(const Binding& binding, size_t output) const {
  const bool is_segmented = dynamic_cast<const SegmentLauncher*>(binding.launcher.get()) != nullptr;
  return is_segmented ? evaluate(binding.choice.loaded->plan.outputs[output].shape, result_sizes(binding))
                      : binding.dims[shapes_.size() + output];
}

bool Executor::is_state(size_t port) const {
  return port >= signature_.inputs.size() &&
         (port < shapes_.size() || port >= shapes_.size() + signature_.outputs.size());
}

void Executor::commit_states(const Binding& binding, Stream stream) {
  states_.commit(binding.choice.loaded->plan, result_sizes(binding), binding.addresses, stream);
}

size_t Executor::result_bytes(const Binding& binding, size_t port) const {
  const TensorInfo& info = signature_.outputs[port - shapes_.size()];
  return byte_count(info.name, info.dtype, result_dims(binding, port - shapes_.size()));
}

DeviceTensor Executor::upload(const Tensor& tensor) {
  faults_.raise_earlier();
  const Memory memory = plans_->device().allocate(tensor.bytes());
  if (tensor.bytes() > 0) queue_->upload(memory.get(), tensor.data(), tensor.bytes(), queue_->stream());
  queue_->wait();
  return {tensor.dtype(), tensor.dims(), memory.get(), memory};
}

Tensor download(Queue& queue, const DeviceTensor& tensor, Stream stream) {
  Tensor copy(tensor.dtype, tensor.dims);
  if (copy.bytes() == 0) return copy;
  if (tensor.data == nullptr) fail("expected the address of {} elements to download, found null", copy.count());
  queue.download(copy.data(), tensor.data, copy.bytes(), stream);
  queue.wait();
  return copy;
}

Tensor Executor::download(const DeviceTensor& tensor, Stream stream) {
  Tensor copy = runtime::download(*queue_, tensor, stream);
  faults_.raise_earlier();
  return copy;
}

void Executor::accept_input(size_t k, DType dtype, const Dims& dims, void* data) {
  check_type("input", signature_.inputs[k], dtype);
  check_address("input", signature_.inputs[k], dims, data);
  shapes_[k] = &dims;
  data_[k] = data;
}

Binding& Executor::bind_device_inputs(const DeviceTensors& inputs, Stream stream) {
  accept_inputs(
      inputs, [&](size_t k, const DeviceTensor& input) { accept_input(k, input.dtype, input.dims, input.data); },
      [&](const std::string&, const DeviceTensor& input) { return runtime::download(*queue_, input, stream); });
  return bind(Where::Device, stream);
}

Binding& Executor::bind(Where inputs, Stream stream) {
  values_.clear();
  const auto value = [&](size_t k) { return input_value(k, inputs, stream); };
  const Request request{shapes_, std::ref(value)};  // by reference, so that std::function does not allocate
  if (Binding* known = bindings_.use(request)) return *known;
  return bindings_.add(make_binding(plans_->choose(request), signature_));
}

Tensor Executor::input_value(size_t k, Where where, Stream stream) {
  if (is_state(k)) return states_.value(k - signature_.inputs.size(), stream);
  const TensorInfo& input = signature_.inputs[k];
  if (where == Where::Nowhere) {
    fail("the output shapes depend on the values of input '{}'; `run` gives them with the results", input.name);
  }
  if (const auto known = values_.find(k); known != values_.end()) return known->second;
  if (where == Where::Device) return values_[k] = download({input.dtype, *shapes_[k], data_[k]}, stream);
  const Tensor copy(input.dtype, *shapes_[k]);
  if (copy.bytes() > 0) std::memcpy(copy.data(), data_[k], copy.bytes());
  return values_[k] = copy;
}

std::unique_ptr<Launcher> Executor::prepare(const Executable& executable, Binding& binding) {
  std::unique_ptr<Launcher> launcher = executable.prepare(binding.choice.sizes, *queue_);
  if (auto* segmented = dynamic_cast<SegmentLauncher*>(launcher.get())) {
    segmented->make_room = [this, &binding](BufferId buffer, size_t bytes, Stream stream) {
      memory_.extend(binding.choice.loaded->plan, buffer, bytes, binding.addresses, stream);
    };
  }
  return launcher;
}

// Kernels assume aligned buffers, and that no output shares memory with an input.
bool Executor::needs_staging(const Binding& binding, size_t port) const {
  const auto address = reinterpret_cast<uintptr_t>(data_[port]);
  if (address == 0 || address % kBufferAlignment != 0 || binding.is_late[port]) return true;
  if (port < shapes_.size() || is_state(port)) return false;
  for (size_t k = 0; k < signature_.inputs.size(); ++k) {
    const auto input = reinterpret_cast<uintptr_t>(data_[k]);
    if (input < address + binding.bytes[port] && address < input + binding.bytes[k]) return true;
  }
  return false;
}

void Executor::launch(Binding& binding, Stream stream) {
  const LoadedPlan& loaded = *binding.choice.loaded;
  for (BufferId port = 0; port < data_.size(); ++port) {
    binding.addresses[port] =
        needs_staging(binding, port) ? memory_.staging(loaded.plan, port, binding.bytes[port]) : data_[port];
  }
  if (binding.memory_version != memory_.version()) {
    memory_.place(loaded, before_counting(loaded.plan, binding.choice.sizes), binding.addresses);
    binding.memory_version = memory_.version();
  }
  if (!binding.launcher) binding.launcher = prepare(*loaded.executable, binding);

  for (size_t port = 0; port < shapes_.size(); ++port) {
    if (binding.addresses[port] != data_[port] && binding.bytes[port] > 0)
      queue_->copy(binding.addresses[port], data_[port], binding.bytes[port], stream);
  }
  if (binding.draws) memory_.set_draw({seed_.value_or(0), seed_ ? runs_ : 0}, stream);
  bindings_.launched = nullptr;
  binding.launcher->launch(binding.addresses, stream);
  bindings_.launched = &binding;
}

// While the device works on a decoder's token, the host readies the next one. Runs with state end before the next
// begins, so no other binding is in flight.
void Executor::anticipate() {
  if (signature_.states.empty() || plans_->device().is_host()) return;
  const Binding& latest = bindings_.latest();
  try {
    Binding* const next = bindings_.following(signature_);
    if (next == nullptr) return;
    if (!next->launcher) next->launcher = prepare(*latest.choice.loaded->executable, *next);
    next->launcher->anticipate(latest.addresses);
  } catch (const Error& error) {
    log(Severity::Debug, fmt::format("the next token cannot be readied: {}", error.what()));
  }
}

void Executor::deliver(const Binding& binding, Stream stream) {
  for (size_t port = shapes_.size(); port < shapes_.size() + signature_.outputs.size(); ++port) {
    const size_t bytes = binding.is_late[port] ? result_bytes(binding, port) : binding.bytes[port];
    if (binding.is_late[port] && bytes > capacities_[port]) {
      fail(
          "output '{}': expected a buffer that holds the shape {}, which the data has decided, found one of {} bytes; "
          "give a larger one, or an allocator",
          signature_.outputs[port - shapes_.size()].name, to_string(result_dims(binding, port - shapes_.size())),
          capacities_[port]);
    }
    if (binding.addresses[port] != data_[port] && bytes > 0)
      queue_->copy(data_[port], binding.addresses[port], bytes, stream);
  }
}

}  // namespace ingot::runtime
