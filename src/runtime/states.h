// What a context keeps between runs.
#pragma once

#include "plan/signature.h"
#include "runtime/device.h"

namespace ingot::runtime {

/// A context's states. A run works on `current` ones, and nothing that it writes counts until `commit`. Each is held in
/// the form of the last plan that used it.
class States {
 public:
  States(const Signature& signature, Device& device, Queue& queue);

  /// Begins a run, with the states as the last commit left them.
  void begin();
  /// For this run. `name` is a state's or the cache flag's, and the tensor is on the host.
  void replace(const std::string& name, const Tensor& value);
  /// Whether `replace` takes the name.
  bool has(const std::string& name) const { return positions_.contains(name); }
  DType dtype_of(const std::string& name) const { return info(positions_.at(name)).dtype; }
  /// Fills in the shapes of the states and the flag, from those of the other inputs.
  void complete(std::span<const Dims*> shapes);
  /// A copy on the host, as the model declares it. `k` counts from the first state.
  Tensor value(size_t k, Stream stream);

  /// Brings the states into the plan's form, makes room for what it adds, and gives their addresses. `bytes` and
  /// `addresses` go by the plan's ports. Gives an overflow if a value does not fit that form.
  std::optional<DataCheck> lend(const Plan& plan, std::span<const size_t> bytes, std::span<void*> addresses,
                                Stream stream);
  /// After a run that succeeded. Its outputs lie at `addresses`, by port.
  void commit(const Plan& plan, const Sizes& sizes, std::span<void* const> addresses, Stream stream);
  /// Goes back to the start, and keeps the memory.
  void reset();
  /// Takes the other's states.
  void swap(States& other) { slots_.swap(other.slots_); }

 private:
  struct Block {
    Memory memory;
    size_t capacity = 0;
  };

  struct Held {
    Dims dims;
    DType storage = DType::F32;
    Layout layout;
    Block block;
  };

  struct Slot {
    bool has_begun = false;  // until then it is zeros, and `kept` has only their shape
    Held kept, given;
    std::optional<Tensor> offer;  // from `replace`, which `lend` puts in `given`
    Block next;                   // for an output that replaces the state

    Held& current() { return offer ? given : kept; }
  };

  const TensorInfo& info(size_t k) const { return signature_.input(signature_.inputs.size() + k); }
  /// Keeps the first `used` bytes.
  void reserve(Block& block, size_t bytes, size_t used, Stream stream);
  bool has_cache();

  const Signature& signature_;
  Device& device_;
  Queue& queue_;
  std::map<std::string, size_t> positions_;
  std::vector<Slot> slots_;  // the states, and then the flag
};

}  // namespace ingot::runtime
