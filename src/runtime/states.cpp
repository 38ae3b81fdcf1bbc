#include "runtime/states.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/tensors.h"
#include "runtime/checks.h"

namespace ingot::runtime {
namespace {

Dims in_order(const Dims& dims, const Layout& layout) {
  Dims ordered;
  for (const int axis : layout) ordered.push_back(dims[axis]);
  return ordered;
}

Layout inverse(const Layout& layout) {
  Layout order(layout.size());
  for (int k = 0; k < std::ssize(layout); ++k) order[layout[k]] = k;
  return order;
}

bool overflows(const Tensor& value, DType storage) {
  constexpr float kFirstInfinite = 65520;  // in fp16
  return value.dtype() == DType::F32 && storage == DType::F16 &&
         std::any_of(value.data<float>(), value.data<float>() + value.count(),
                     [](float x) { return std::abs(x) >= kFirstInfinite && std::isfinite(x); });
}

}  // namespace

States::States(const Signature& signature, Device& device, Queue& queue)
    : signature_(signature), device_(device), queue_(queue), slots_(signature.input_count() - signature.inputs.size()) {
  for (size_t k = 0; k < slots_.size(); ++k) positions_[info(k).name] = k;
}

void States::begin() {
  for (Slot& slot : slots_) slot.offer.reset();
}

void States::replace(const std::string& name, const Tensor& value) {
  const size_t k = positions_.at(name);
  check_type("input", info(k), value.dtype());
  slots_[k].offer = value;
  slots_[k].given.dims = value.dims();
}

void States::complete(std::span<const Dims*> shapes) {
  for (size_t k = 0; k < slots_.size(); ++k) {
    const size_t port = signature_.inputs.size() + k;
    if (!slots_[k].has_begun) slots_[k].kept.dims = signature_.starting_dims(port, shapes);
    shapes[port] = &slots_[k].current().dims;
  }
}

bool States::has_cache() {
  for (size_t k = 0; k < signature_.states.size(); ++k) {
    if (signature_.states[k].axis && element_count(slots_[k].current().dims) > 0) return true;
  }
  return false;
}

Tensor States::value(size_t k, Stream stream) {
  const Slot& slot = slots_[k];
  if (slot.offer) return *slot.offer;
  const Held& held = slot.kept;
  if (!slot.has_begun) return filled(info(k).dtype, held.dims, int64_t{k == signature_.states.size() && has_cache()});
  const Tensor stored(held.storage, in_order(held.dims, held.layout));
  if (stored.bytes() > 0) queue_.download(stored.data(), held.block.memory.get(), stored.bytes(), stream);
  queue_.wait();
  return converted(transposed(stored, inverse(held.layout)), info(k).dtype);
}

// Growing by half copies each position twice on average.
void States::reserve(Block& block, size_t bytes, size_t used, Stream stream) {
  constexpr size_t kLeastBytes = 64 << 10;
  if (block.memory && bytes <= block.capacity) return;
  const size_t capacity = std::max(bytes + bytes / 2, kLeastBytes);
  const Block larger{device_.allocate(capacity), capacity};
  if (used > 0) queue_.copy(larger.memory.get(), block.memory.get(), used, stream);
  queue_.wait();
  block = larger;
}

std::optional<DataCheck> States::lend(const Plan& plan, std::span<const size_t> bytes, std::span<void*> addresses,
                                      Stream stream) {
  for (size_t k = 0; k < slots_.size(); ++k) {
    Slot& slot = slots_[k];
    Held& held = slot.current();
    const bool is_flag = k == plan.states.size();
    const PlanState flag{PlanState::Change::None, DType::Bool, is_flag ? row_major(held.dims.size()) : Layout()};
    const auto& [change, storage, layout] = is_flag ? flag : plan.states[k];
    const size_t input = signature_.inputs.size() + k, output = plan.inputs.size() + plan.results() + k;
    if (slot.offer || !slot.has_begun || held.storage != storage || held.layout != layout) {
      const Tensor plain = value(k, stream);
      if (overflows(plain, storage)) return DataCheck{DataCheck::Kind::Overflow, info(k).name};
      const Tensor stored = transposed(converted(plain, storage), layout);
      reserve(held.block, stored.bytes(), 0, stream);
      if (stored.bytes() > 0) queue_.upload(held.block.memory.get(), stored.data(), stored.bytes(), stream);
      held.storage = storage;
      held.layout = layout;
    }
    const bool extends = change == PlanState::Change::Extension;
    if (!is_flag) {
      reserve(extends ? held.block : slot.next, bytes[output], extends ? bytes[input] : 0, stream);
      addresses[output] = (extends ? held.block : slot.next).memory.get();
    }
    addresses[input] = held.block.memory.get();
  }
  return std::nullopt;
}

void States::commit(const Plan& plan, const Sizes& sizes, std::span<void* const> addresses, Stream stream) {
  // The runtime stages an output whose size the data decides. Only this can fail, so it comes first.
  const size_t first = plan.inputs.size() + plan.results();
  for (size_t k = 0; k < plan.states.size(); ++k) {
    Block& next = slots_[k].next;
    if (plan.states[k].change != PlanState::Change::Replacement || addresses[first + k] == next.memory.get()) continue;
    const size_t bytes = plan.bytes_of(static_cast<BufferId>(first + k), sizes);
    reserve(next, bytes, 0, stream);
    if (bytes > 0) queue_.copy(next.memory.get(), addresses[first + k], bytes, stream);
  }
  for (size_t k = 0; k < plan.states.size(); ++k) {
    Slot& slot = slots_[k];
    if (slot.offer) std::swap(slot.kept, slot.given);
    slot.offer.reset();
    slot.has_begun = true;
    if (plan.states[k].change == PlanState::Change::None) continue;
    slot.kept.dims = evaluate(plan.outputs[plan.results() + k].shape, sizes);
    if (plan.states[k].change == PlanState::Change::Replacement) std::swap(slot.kept.block, slot.next);
  }
}

void States::reset() {
  for (Slot& slot : slots_) slot.has_begun = false;
}

}  // namespace ingot::runtime
