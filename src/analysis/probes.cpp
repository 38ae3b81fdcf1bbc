#include "analysis/probes.h"

#include <algorithm>

#include "base/formats.h"
#include "base/tensors.h"
#include "graph/phases.h"
#include "passes/rewriter.h"
#include "runtime/executor.h"

namespace ingot::analysis {
namespace {

using passes::is;

// The host finishes each maximum, so that the device has many short rows rather than one long one.
constexpr int64_t kMostDownloaded = 1 << 14;

Signature signature_of(const Plan& plan) {
  Signature signature{.limits = {std::vector(plan.inputs.size(), InputLimits{.any_rank = true})}};
  for (const PlanPort& port : plan.inputs) signature.inputs.push_back({port.name, port.dtype, std::nullopt});
  for (const PlanPort& port : plan.outputs) signature.outputs.push_back({port.name, port.dtype, std::nullopt});
  return signature;
}

}  // namespace

std::vector<bool> find_observable(const Graph& graph) {
  const std::vector<Phase> phases = find_phases(graph);
  std::vector<bool> observable(graph.values.size());
  int depth = 0;
  for (const Node& node : graph.nodes) {
    if (is<op::Loop, op::Repeat>(node)) depth += is<op::Loop>(node) ? 1 : -1;
    // A probe would see only a loop's last iteration, and would make a branch run where its guards do not hold.
    observable[node.result] = depth == 0 && phases[node.result].when == 1;
  }
  return observable;
}

// Each probe comes behind its value's last reader, where it is too late to break up an epilogue, and keeps the value
// in memory no longer.
Graph with_probes(const Graph& graph, const std::vector<bool>& chosen,
                  const std::function<void(Builder&, ValueId, ValueId)>& probe) {
  const std::vector<std::vector<int>> readers = consumers(graph);
  std::vector<std::vector<ValueId>> due(graph.nodes.size());
  for (ValueId v = 0; v < chosen.size(); ++v) {
    if (chosen[v]) due[readers[v].empty() ? graph.values[v].producer : readers[v].back()].push_back(v);
  }
  passes::Rewriter rewriter(graph, Builder::Folding::Off);
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    rewriter.copy(graph.nodes[n]);
    for (const ValueId v : due[n]) probe(rewriter.builder({}), v, rewriter[v]);
  }
  return rewriter.finish({});
}

ValueId add_maxima(Builder& builder, ValueId value) {
  const Shape shape = builder.shape(value);
  const auto number = [&](double v) {
    const ValueId constant = builder.constant(filled(DType::F32, Dims(shape.size(), 1), v));
    return builder.add(op::Broadcast{shape}, {constant});
  };
  const ValueId size = builder.add(op::Map{Fn::Abs}, {value});
  const ValueId is_finite = builder.add(op::Map{Fn::LessEqual}, {size, number(largest_finite(DType::F32))});
  const ValueId finite = builder.add(op::Map{Fn::Select}, {is_finite, size, number(0)});

  // Channels and the last axis are reduced last, since one of them is dense in memory.
  Layout order = channels_last(shape.size());
  Shape left = shape;
  auto axis = order.begin();
  for (; axis != order.end() && product(left).range().hi > kMostDownloaded; ++axis) left[*axis] = 1;
  order.erase(axis, order.end());
  std::ranges::sort(order);
  return order.empty() ? finite : builder.add(op::Reduce{Fn::Max, order}, {finite});
}

SampleRunner::SampleRunner(Plan plan, std::shared_ptr<Device> device) {
  Compiled compiled{signature_of(plan)};
  compiled.plans.push_back(std::move(plan));
  executor_ = std::make_unique<runtime::Executor>(
      std::make_shared<runtime::PlanSet>(std::move(device), std::move(compiled), nullptr));
}

SampleRunner::~SampleRunner() = default;

Tensors SampleRunner::run(const Tensors& sample) {
  Tensors inputs;
  for (const auto& [name, tensor] : sample) inputs.emplace(name, viewed_as(tensor, held_type(tensor.dtype())));
  return executor_->run(inputs);
}

}  // namespace ingot::analysis
