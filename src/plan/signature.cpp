#include "plan/signature.h"

#include "base/tensors.h"

namespace ingot {
namespace {

int64_t extent_named(const std::string& name, const std::vector<TensorInfo>& inputs,
                     std::span<const Dims* const> shapes) {
  std::optional<int64_t> batch;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Dims& dims = *shapes[k];
    if (!batch && !dims.empty()) batch = dims[0];
    const auto& declared = inputs[k].shape;
    for (size_t axis = 0; declared && axis < std::min(declared->size(), dims.size()); ++axis) {
      if (!name.empty() && (*declared)[axis].name == name) return dims[axis];
    }
  }
  return batch.value_or(1);
}

}  // namespace

const TensorInfo& Signature::input(size_t k) const {
  if (k < inputs.size()) return inputs[k];
  return k < inputs.size() + states.size() ? states[k - inputs.size()].input : cache_flag.value();
}

std::vector<TensorInfo> Signature::omissible_inputs() const {
  std::vector<TensorInfo> all = optional_inputs;
  for (size_t k = inputs.size(); k < input_count(); ++k) all.push_back(input(k));
  return all;
}

Dims Signature::starting_dims(size_t k, std::span<const Dims* const> shapes) const {
  Dims dims;
  for (const auto& [value, name] : input(k).shape.value())
    dims.push_back(value ? *value : extent_named(name, inputs, shapes));
  if (const size_t state = k - inputs.size(); state < states.size() && states[state].axis)
    dims[*states[state].axis] = 0;
  return dims;
}

Tensors Signature::with_starting_states(Tensors given) const {
  std::vector<const Dims*> shapes;
  for (const TensorInfo& port : inputs) {
    if (!given.contains(port.name)) return given;
    shapes.push_back(&given.at(port.name).dims());
  }
  for (size_t k = inputs.size(); k < input_count(); ++k)
    given.try_emplace(input(k).name, filled(input(k).dtype, starting_dims(k, shapes), int64_t{0}));
  return given;
}

}  // namespace ingot
