#include "compiler/fusion/buffers.h"

#include "base/lazy/recipes.h"
#include "compiler/stored_weights.h"

namespace ingot::fusion {

Buffers::Buffers(const Graph& graph, Schedule& schedule)
    : graph_(graph), schedule_(schedule), data_checks_(graph, schedule) {
  const auto add_ports = [&](const std::vector<Port>& ports, Buffer::Kind kind, std::vector<PlanPort>& list) {
    for (const Port& port : ports) {
      by_value_[port.value] = add(port.value, kind, std::ssize(list));
      list.push_back({port.name, graph.type(port.value).dtype, graph.type(port.value).shape});
    }
  };
  add_ports(graph.inputs, Buffer::Kind::Input, schedule.plan.inputs);
  add_ports(graph.outputs, Buffer::Kind::Output, schedule.plan.outputs);
  for (const GraphState& state : graph.states) {
    using enum PlanState::Change;
    const Value& value = graph.values[graph.inputs[state.input].value];
    const PlanState::Change change = state.is_kept ? None : grows_in_place(graph, state) ? Extension : Replacement;
    schedule.plan.states.push_back({change, value.storage, value.layout});
  }
}

loops::Operand Buffers::operator[](ValueId value) {
  const DType storage = graph_.values[value].storage;
  const auto [entry, is_new] = by_value_.try_emplace(value);
  if (is_new) {
    const auto* constant = graph_.made_by<op::Constant>(value);
    entry->second = constant
                        ? schedule_.add_constant(lazy::converted(constant->value, storage))
                        : add(value, graph_.made_by<op::Draw>(value) ? Buffer::Kind::Draw : Buffer::Kind::Arena, 0);
  }
  return {entry->second, storage};
}

const StoredWeights* Buffers::compressed(ValueId value) {
  const auto* constant = graph_.made_by<op::Constant>(value);
  if (!constant || !is_compressed(constant->value)) return nullptr;
  const auto [entry, is_new] = compressed_.try_emplace(value);
  const LazyTensor form = lazy::as_dequantized(constant->value).value();
  if (is_new) entry->second = add_stored_weights(schedule_, form, stored_layout(form));
  return &entry->second;
}

loops::Operand Buffers::spare(ValueId value) {
  return {add(value, Buffer::Kind::Arena, 0), graph_.values[value].storage};
}

BufferId Buffers::add(ValueId value, Buffer::Kind kind, int64_t place) {
  const auto width = static_cast<int64_t>(size_of(graph_.values[value].storage));
  schedule_.plan.buffers.push_back({kind, product(graph_.type(value).shape) * width, place});
  return static_cast<BufferId>(schedule_.plan.buffers.size()) - 1;
}

}  // namespace ingot::fusion
