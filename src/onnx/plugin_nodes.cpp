#include "onnx/plugin_nodes.h"

#include <algorithm>
#include <set>

#include "base/tensors.h"
#include "plugins/instance.h"
#include "plugins/registry.h"

namespace ingot::onnx {
namespace {

// Exporters that target TensorRT write these two on a node, to choose among plugins.
constexpr std::string_view kVersion = "plugin_version", kNamespace = "plugin_namespace";

std::optional<std::string> wanted_version(const NodeDef& node) {
  const auto found = node.attributes.find(kVersion);
  if (found == node.attributes.end()) return {};
  if (const auto* number = std::get_if<int64_t>(&found->second)) return std::to_string(*number);
  const auto* text = std::get_if<std::string>(&found->second);
  return text ? std::optional(*text) : std::nullopt;
}

/// The version that the node names; without one, version 1 or else the first that was loaded.
std::optional<PluginName> choose_plugin(const NodeDef& node) {
  const std::vector<plugins::Operator> candidates = plugins::candidates(node.type);
  const std::optional<std::string> wanted = wanted_version(node);
  for (const plugins::Operator& candidate : candidates) {
    if (candidate.name.version == wanted.value_or("1")) return candidate.name;
  }
  return wanted || candidates.empty() ? std::nullopt : std::optional(candidates[0].name);
}

struct Flatten {
  const std::string& name;

  template <class T>
  PluginAttribute numbers(DType dtype, Dims dims, const std::vector<T>& values) const {
    return {name, dtype, std::move(dims), {{reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}}};
  }

  PluginAttribute operator()(const auto&) const {
    fail("expected numbers, text or a tensor for the attribute '{}', found another kind", name);
  }
  PluginAttribute operator()(int64_t value) const { return numbers(DType::I64, {}, Dims{value}); }
  PluginAttribute operator()(const Dims& list) const { return numbers(DType::I64, {std::ssize(list)}, list); }
  PluginAttribute operator()(double value) const {
    return numbers(DType::F32, {}, std::vector{static_cast<float>(value)});
  }
  PluginAttribute operator()(const std::vector<double>& list) const {
    return numbers(DType::F32, {std::ssize(list)}, std::vector<float>(list.begin(), list.end()));
  }
  PluginAttribute operator()(const std::string& text) const { return {name, std::nullopt, {}, {text}}; }
  PluginAttribute operator()(const std::vector<std::string>& list) const {
    return {name, std::nullopt, {std::ssize(list)}, list};
  }
  PluginAttribute operator()(const Tensor& tensor) const {
    return {name, tensor.dtype(), tensor.dims(), {std::string(as_text(tensor))}};
  }
};

void gather_plugins(const ModelDef& model, const GraphDef& graph, std::set<std::string>& entered,
                    std::vector<PluginName>& found) {
  for (const NodeDef& node : graph.nodes) {
    if (const auto function = model.functions.find(node.type); function != model.functions.end()) {
      if (entered.insert(node.type).second) gather_plugins(model, function->second.body, entered, found);
    } else if (const auto plugin = own_operator(node) ? std::nullopt : choose_plugin(node)) {
      const auto same = [&](const PluginName& p) { return p.op == plugin->op && p.version == plugin->version; };
      if (std::ranges::none_of(found, same)) found.push_back(*plugin);
    }
    for (const auto& [name, attribute] : node.attributes) {
      const auto* inner = std::get_if<std::shared_ptr<const GraphDef>>(&attribute);
      if (inner) gather_plugins(model, **inner, entered, found);
    }
  }
}

}  // namespace

const Operator* own_operator(const NodeDef& node) {
  const Operator* const row = find_operator(node.type);
  return row && (row->flags & (Operator::kPlugin | Operator::kOnnxRuntime)) != 0 && choose_plugin(node) ? nullptr : row;
}

std::string plugin_fault(const NodeDef& node, std::string_view reason) {
  if (choose_plugin(node)) return {};
  const std::vector<plugins::Operator> candidates = plugins::candidates(node.type);
  if (!candidates.empty()) {
    return fmt::format("expected version {} of its plugin, found {}", wanted_version(node).value_or("1"),
                       plugins::to_string(candidates[0].name));
  }
  if (!reason.empty()) return fmt::format("unsupported operator{}", reason);
  return fmt::format("unsupported operator; if a plugin has it, load that with {}", plugins::kHowToLoad);
}

std::vector<PluginName> plugins_of(const ModelDef& model) {
  std::set<std::string> entered;
  std::vector<PluginName> found;
  gather_plugins(model, model.graph, entered, found);
  return found;
}

Vars lower_plugin(Builder& builder, const NodeDef& node, const std::string& name, const Call::Inputs& inputs,
                  std::span<const Declaration> declared) {
  const std::optional<PluginName> plugin = choose_plugin(node);
  if (!plugin) fail(ErrorKind::Unsupported, "{}", plugin_fault(node));
  PluginCall request{.plugin = *plugin, .node = name, .outputs = static_cast<int>(node.outputs.size())};
  for (const auto& [key, value] : node.attributes) {
    if (key != kVersion && key != kNamespace) request.attributes.push_back(std::visit(Flatten{key}, value));
  }
  Vars present;
  std::vector<Shape> shapes;
  for (const std::optional<Var>& input : inputs) {
    if (input && input->items) fail("expected a tensor for input {}, found a sequence", request.inputs.size());
    request.inputs.push_back(input ? std::optional(input->dtype()) : std::nullopt);
    if (!input) continue;
    present.push_back(*input);
    shapes.push_back(input->shape());
  }
  const plugins::Inference inference = plugins::Instance(request, shapes).inference();

  builder.set_origin(name);
  for (const ShapeGuard& guard : inference.guards) builder.require(guard.nonnegative, guard.reason);
  std::vector<ValueId> operands;
  for (const plugins::Port& port : inference.inputs) {
    operands.push_back(cast(present[operands.size()], port.storage).id);
  }
  op::Custom custom{std::move(request)};
  for (const plugins::Port& port : inference.outputs) {
    custom.dtypes.push_back(port.storage);
    custom.shapes.push_back(port.shape);
    for (const Expr& extent : port.shape) builder.require(extent, "the plugin gives a negative extent");
  }
  const ValueId call = builder.add(std::move(custom), operands);

  // All results come straight after their call, ahead of anything that reads one.
  Vars results;
  for (const plugins::Port& port : inference.outputs) {
    results.push_back(
        {&builder, builder.add(op::Result{static_cast<int>(results.size()), port.storage, port.shape}, {call})});
  }
  for (size_t k = 0; k < std::min(results.size(), node.outputs.size()); ++k) {
    const auto output = std::ranges::find(declared, node.outputs[k], &Declaration::name);
    const DType dtype = inference.outputs[k].dtype;
    const bool alike = output != declared.end() && is_float(output->dtype) == is_float(dtype);
    results[k] = cast(results[k], alike && size_of(output->dtype) > size_of(dtype) ? output->dtype : dtype);
  }
  return results;
}

}  // namespace ingot::onnx
