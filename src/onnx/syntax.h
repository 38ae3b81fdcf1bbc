// What an ONNX file says, as plain structs.
#pragma once

#include "onnx/element_types.h"
#include "onnx/import.h"

namespace ingot::onnx {

struct GraphDef;

/// In a function's body, stands for an attribute of the calling node.
struct Reference {
  std::string name;
};

/// monostate is a kind that no supported operator takes.
using Attribute = std::variant<std::monostate, int64_t, double, std::string, Dims, std::vector<double>,
                               std::vector<std::string>, Tensor, std::shared_ptr<const GraphDef>, Reference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct NodeDef {
  std::string name;
  std::string type;                          // "Conv"; outside the default domain, "com.example::Conv"
  std::vector<std::string> inputs, outputs;  // an empty name leaves an optional one out
  Attributes attributes;
};

struct GraphDef {
  std::vector<std::string> inputs, outputs;
  std::map<std::string, LazyTensor> initializers;
  std::vector<NodeDef> nodes;  // each after those that it reads
};

struct FunctionDef {
  GraphDef body;
  int64_t opset = 0;
  Attributes defaults;
};

struct ModelDef {
  GraphDef graph;
  int64_t opset = 0;  // of the default domain
  std::map<std::string, FunctionDef> functions;
  std::vector<Declaration> inputs, outputs;
  std::vector<Declaration> optional_inputs;  // their initializers are defaults
  /// One line for each tensor of a type that Ingot lacks. They are reported with the unsupported nodes.
  std::vector<std::string> unsupported;
  bool assumes_full_rows = false;
};

/// Gives the bytes of the external data file at a location.
using ExternalFiles = std::function<Tensor(const std::string& location)>;

/// `role` names the bytes in errors.
ModelDef parse_model(const Tensor& bytes, const std::string& role, const ExternalFiles& files);

/// Moves each node after those that it or its subgraphs read, and otherwise keeps the file's order.
void sort_nodes(GraphDef& graph);

}  // namespace ingot::onnx
