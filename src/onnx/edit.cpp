#include "onnx/edit.h"

#include <wire.pb.h>

#include <set>

#include "base/error.h"
#include "base/tensors.h"
#include "onnx/inputs.h"
#include "onnx/lower.h"
#include "onnx/write.h"

namespace ingot::onnx {
namespace {

namespace wire = ingot_wire;

/// Every mention of a tensor's name, in subgraphs too.
void find_mentions(wire::GraphProto& graph, std::vector<std::string*>& mentions) {
  for (auto* list : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
    for (wire::ValueInfoProto& value : *list) mentions.push_back(value.mutable_name());
  }
  for (wire::TensorProto& tensor : *graph.mutable_initializer()) mentions.push_back(tensor.mutable_name());
  for (wire::NodeProto& node : *graph.mutable_node()) {
    for (auto* list : {node.mutable_input(), node.mutable_output()}) {
      for (std::string& name : *list) mentions.push_back(&name);
    }
    for (wire::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) find_mentions(*attribute.mutable_g(), mentions);
    }
  }
}

void declare(const Declaration& port, wire::ValueInfoProto& proto) {
  proto.set_name(port.name);
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(to_code(port.dtype));
  if (!port.shape) return;
  auto& shape = *type.mutable_shape();
  for (const auto& [value, name] : *port.shape) {
    auto& dim = *shape.add_dim();
    if (value) dim.set_dim_value(*value);
    if (!value && !name.empty()) dim.set_dim_param(name);
  }
}

void add_integer(wire::NodeProto& node, const std::string& name, int64_t value) {
  wire::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(wire::AttributeProto::INT);
  attribute.set_i(value);
}

/// It goes last, since unnamed nodes are known by their positions. Reading sorts the nodes.
void add_cast(wire::GraphProto& graph, const std::string& from, const std::string& to, DType dtype,
              const std::string& port) {
  wire::NodeProto& node = *graph.add_node();
  node.set_name(port + "/convert");
  node.set_op_type("Cast");
  node.add_input(from);
  node.add_output(to);
  add_integer(node, "to", to_code(dtype));
  // ONNX's checker, and so other runtimes, pass over an attribute whose name begins with two underscores.
  if (dtype == DType::I32) add_integer(node, "__must_fit", 1);
}

}  // namespace

Tensor with_ports(const Tensor& model, const std::vector<Connection>& inputs, const std::vector<Connection>& outputs) {
  wire::ModelProto proto;
  ensure(proto.ParseFromArray(model.data(), static_cast<int>(model.bytes())), "a model that was read does not parse");
  wire::GraphProto& graph = *proto.mutable_graph();
  graph.clear_input();
  graph.clear_output();
  std::vector<std::string*> mentions;
  find_mentions(graph, mentions);
  std::set<std::string> taken;
  for (const std::string* name : mentions) taken.insert(*name);

  // A tensor behind a Cast gives up its name, which its port may want.
  std::map<std::string, std::string> inner;
  for (const auto* side : {&inputs, &outputs}) {
    for (const auto& [port, tensor, dtype] : *side) {
      if ((port.name == tensor && port.dtype == dtype) || inner.contains(tensor)) continue;
      std::string& name = inner[tensor] = tensor + "/inner";
      while (!taken.insert(name).second) name += '_';
    }
  }
  for (std::string* name : mentions) {
    if (inner.contains(*name)) *name = inner[*name];
  }
  for (const auto& [tensor, name] : inner) taken.erase(tensor);

  std::set<std::string> joined;  // a tensor can be both an input and an output
  for (const auto* side : {&inputs, &outputs}) {
    for (const auto& [port, tensor, dtype] : *side) {
      declare(port, side == &inputs ? *graph.add_input() : *graph.add_output());
      if (!inner.contains(tensor) || !joined.insert(tensor).second) continue;
      if (port.name.empty() || !taken.insert(port.name).second) {
        fail("expected a name for '{}' that no other tensor has, found '{}'", tensor, port.name);
      }
      if (side == &inputs) add_cast(graph, port.name, inner[tensor], dtype.value_or(port.dtype), port.name);
      if (side == &outputs) add_cast(graph, inner[tensor], port.name, port.dtype, port.name);
    }
  }
  return to_bytes(proto.SerializeAsString());
}

std::vector<Declaration> infer_tensors(ModelDef model, const std::vector<std::string>& names) {
  Graph graph;
  Builder builder(graph);
  add_inputs(builder, model.inputs, {}, {});
  std::map<std::string, ValueId> inputs;
  for (const Port& input : graph.inputs) inputs[input.name] = input.value;
  model.graph.outputs = names;
  std::vector<Declaration> found;
  for (const ValueId value : lower(builder, model, inputs, nullptr)) {
    Declaration declared{names[found.size()], builder.dtype(value)};
    auto& shape = declared.shape.emplace();
    for (const Expr& extent : builder.shape(value)) shape.push_back({extent.constant()});
    found.push_back(std::move(declared));
  }
  return found;
}

}  // namespace ingot::onnx
