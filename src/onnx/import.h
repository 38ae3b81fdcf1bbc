// Reads ONNX files. Protobuf's types stay behind this header.
#pragma once

#include <filesystem>
#include <set>

#include "graph/graph.h"
#include "ingot/options.h"
#include "ingot/ports.h"

namespace ingot::onnx {

/// A whole model, as an engine file keeps it: the protobuf's bytes, and the external data files by the location
/// that the model gives them.
struct Source {
  Tensor model;
  std::map<std::string, Tensor> external;
};

/// An input or output as the file declares it.
struct Declaration {
  struct Extent {
    std::optional<int64_t> value;
    std::string name;  // of a dynamic extent, if it has one
  };

  std::string name;
  DType dtype = DType::F32;
  std::optional<std::vector<Extent>> shape;  // absent when even the rank is open
};

/// The graph cannot be made until more is known: every input's shape, and the values of `inputs`.
class NeedsSpecialization : public Error {
 public:
  NeedsSpecialization(const std::string& reason, std::vector<std::string> names)
      : Error(reason), inputs(std::move(names)) {}

  std::vector<std::string> inputs;
};

/// A parsed model. Copies share it, and it is thread-safe. Making one throws if the file is damaged, or lists every
/// unsupported node by name and operator.
class Model {
 public:
  /// One that is not `strict` may hold unsupported parts, and must then not be imported.
  static Model open(const std::filesystem::path& path, bool strict = true);
  explicit Model(Source source, bool strict = true);

  const Source& source() const;
  /// Without the inputs that have initializers.
  const std::vector<Declaration>& inputs() const;
  const std::vector<Declaration>& outputs() const;
  /// The inputs that have initializers, which serve as their defaults.
  const std::vector<Declaration>& optional_inputs() const;
  /// The model in which these of them are inputs like the rest.
  Model with_inputs(const std::set<std::string>& names) const;
  /// The model, assuming that every row of a GroupQueryAttention fills its cache, which a Concat then extends. Runs
  /// check that.
  Model with_full_rows() const;
  /// The model with these of its inputs and outputs behind the others, in this order.
  Model with_ports_last(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) const;
  /// By input: the dynamic axis along which a node appends to it, as to a cache of keys.
  std::map<std::string, int> growing_axes() const;
  /// The names by which graphs know the nodes. A node of a function goes by the caller's name, '/' and its own.
  std::vector<std::string> node_names() const;
  /// Whether a node anywhere in it has this operator.
  bool uses(std::string_view type) const;
  /// The inputs and the results of the main graph's nodes.
  std::set<std::string> tensor_names() const;
  /// The loaded plugin operators that it uses.
  std::vector<PluginName> plugins() const;

  /// The graph for one profile. An extent that the profile leaves open becomes an unbounded size. The profile may
  /// change a fixed batch. An input named in `values` stays an input, and its uses see that constant.
  Graph import(const Profile& profile, const std::map<std::string, Tensor>& values = {}) const;
  /// The same for the compiler: each open extent gets a wide range, which holds its size in `hints`. Without hints, it
  /// is tuned for a usual size.
  Graph import_around(const Profile& profile, const Shapes& hints,
                      const std::map<std::string, Tensor>& values = {}) const;

 private:
  struct Parsed;
  explicit Model(std::shared_ptr<const Parsed> parsed) : parsed_(std::move(parsed)) {}

  std::shared_ptr<const Parsed> parsed_;
};

/// Reads a serialized TensorProto, as in the .pb files of ONNX's tests.
Tensor parse_tensor(std::string_view bytes);

}  // namespace ingot::onnx
