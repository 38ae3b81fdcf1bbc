#include "graph/graph.h"

#include <algorithm>
#include <set>

#include "graph/rules.h"

namespace ingot {
namespace {

void verify_value(const Graph& graph, const Value& value) {
  if (!std::ranges::is_permutation(value.layout, row_major(value.type->shape.size()))) {
    fail("the layout does not order the axes of {}", to_string(value.type));
  }
  if (value.storage != value.type->dtype && !value.is_quantized() &&
      !(is_float(value.storage) && is_float(value.type->dtype))) {
    fail("{} is stored as {}", to_string(value.type), name_of(value.storage));
  }
  for (const Expr& extent : value.type->shape) {
    for (const Symbol& symbol : extent.symbols()) {
      if (symbol.kind != Symbol::Kind::Size || symbol.id >= graph.sizes.size()) {
        fail("the extent {} uses an unknown size", extent.str());
      }
    }
  }
}

void verify_node(const Graph& graph, int index, const std::multiset<ValueId>& inputs) {
  const Node& node = graph.nodes[index];
  const auto exists = [&](ValueId v) { return v >= 0 && v < graph.values.size(); };
  std::vector<Type> operands;
  operands.reserve(node.inputs.size());
  for (ValueId v : node.inputs) {
    if (!exists(v) || graph.values[v].producer >= index || graph.producer(v).result != v) {
      fail("%{} is read before it is made", v);
    }
    operands.push_back(graph.type(v));
  }
  if (!exists(node.result) || graph.values[node.result].producer != index) {
    fail("%{} names another producer", node.result);
  }
  verify_value(graph, graph.values[node.result]);
  if (std::holds_alternative<op::Input>(node.op)) {
    if (inputs.count(node.result) != 1) fail("it is not among the inputs");
  } else if (const Type expected = infer(node.op, operands); expected != graph.type(node.result)) {
    fail("expected {}, found {}", to_string(expected), to_string(graph.type(node.result)));
  }
}

void verify_port(const Graph& graph, const Port& port, bool is_input, const std::vector<bool>& caches) {
  if (port.value < 0 || port.value >= graph.values.size()) fail("it names no value");
  const Value& value = graph.values[port.value];
  if (!caches[port.value] && (value.storage != value.type->dtype || *value.layout != row_major(value.layout.size()))) {
    fail("it is not row-major in its own type");
  }
  if (!is_input) return;
  if (!graph.made_by<op::Input>(port.value)) fail("it is computed");
  for (const Expr& extent : value.type->shape) {
    if (!extent.is_constant() && !extent.symbol()) fail("the extent {} is not a bare symbol", extent.str());
  }
}

std::vector<const Expr*> all_expressions(const Op& op) {
  op::Attributes all = attributes_of(op);
  all.expressions.insert(all.expressions.end(), all.extents.begin(), all.extents.end());
  return std::move(all.expressions);
}

}  // namespace

std::span<const ValueId> movement_sources(const Node& node) {
  const Role role = role_of(node.op);
  if (role == Role::Reindexing || role == Role::Joining) return node.inputs;
  return std::span(node.inputs).first(role == Role::Indexing ? 1 : 0);
}

std::vector<int> defined_sizes(const Op& op) {
  if (const auto* measure = std::get_if<op::Measure>(&op)) return {measure->size};
  std::vector<int> sizes;
  if (const auto* loop = std::get_if<op::Loop>(&op)) {
    for (const auto& [size, value] : loop->sizes) sizes.push_back(size);
  } else if (const auto* repeat = std::get_if<op::Repeat>(&op)) {
    sizes = repeat->totals;
    for (const auto& [size, value] : repeat->exits) sizes.push_back(size);
  }
  return sizes;
}

std::vector<Expr*> expressions_of(Op& op) {
  std::vector<Expr*> found;
  for (const Expr* expr : all_expressions(op)) found.push_back(const_cast<Expr*>(expr));  // they lie in `op`
  return found;
}

std::vector<Symbol> sizes_used(const Node& node) {
  std::vector<Symbol> sizes;
  for (const Expr* expr : all_expressions(node.op)) std::ranges::copy(expr->symbols(), std::back_inserter(sizes));
  return sizes;
}

Origins names_of(const Graph& graph, ValueId value) {
  return graph.made_by<op::Input>(value) ? Origins(graph.values[value].tensor) : graph.producer(value).origins;
}

bool is_data_dependent(const Graph& graph, const Expr& expr) {
  return std::ranges::any_of(expr.symbols(),
                             [&](const Symbol& size) { return graph.sizes[size.id].is_data_dependent; });
}

bool is_open(const Graph& graph, const Expr& expr) {
  return std::ranges::any_of(expr.symbols(), [&](const Symbol& size) { return graph.sizes[size.id].is_open; });
}

std::vector<std::vector<int>> consumers(const Graph& graph) {
  std::vector<std::vector<int>> readers(graph.values.size());
  for (int n = 0; n < graph.nodes.size(); ++n) {
    for (ValueId v : graph.nodes[n].inputs) readers[v].push_back(n);
  }
  return readers;
}

bool grows_in_place(const Graph& graph, const GraphState& state) {
  const ValueId before = graph.inputs[state.input].value, after = graph.outputs[state.output].value;
  const auto* concat = graph.made_by<op::Concat>(after);
  const Value &from = graph.values[before], &to = graph.values[after];
  return concat != nullptr && !state.is_kept && concat->axis == state.axis &&
         graph.producer(after).inputs[0] == before && from.storage == to.storage && *from.layout == *to.layout &&
         to.layout->front() == state.axis &&
         std::ranges::none_of(to.type->shape, [&](const Expr& extent) { return is_data_dependent(graph, extent); });
}

std::vector<bool> find_caches(const Graph& graph) {
  std::vector<bool> caches(graph.values.size());
  for (const GraphState& state : graph.states) {
    if (!state.is_cache) continue;
    caches.at(graph.inputs[state.input].value) = true;
    if (!state.is_kept) caches.at(graph.outputs[state.output].value) = true;
  }
  return caches;
}

void verify(const Graph& graph, std::string_view stage) {
  std::multiset<ValueId> inputs;
  for (const Port& input : graph.inputs) inputs.insert(input.value);
  int node = 0;
  const Port* port = nullptr;
  try {
    for (; node < graph.nodes.size(); ++node) verify_node(graph, node, inputs);
    const std::vector<bool> caches = find_caches(graph);
    for (const Port& input : graph.inputs) verify_port(graph, *(port = &input), true, caches);
    for (const Port& output : graph.outputs) verify_port(graph, *(port = &output), false, caches);
  } catch (const Error& error) {
    std::string place = port ? fmt::format("port '{}'", port->name) : fmt::format("node {}", node);
    if (!port && !graph.nodes[node].origins.empty()) place += fmt::format(" ('{}')", graph.nodes[node].origins.front());
    internal_error(fmt::format("after {}, {} is invalid: {}", stage, place, error.what()));
  }
}

}  // namespace ingot
