// One ONNX node, as its operator's function sees it.
#pragma once

#include <deque>

#include "base/error.h"
#include "onnx/known.h"
#include "onnx/rebatch.h"
#include "onnx/syntax.h"

namespace ingot::onnx {

struct Operator;

class Call {
 public:
  using Inputs = std::vector<std::optional<Var>>;

  Call(Builder& builder, const NodeDef& node, Inputs inputs, int64_t opset, const Rebatch* rebatch,
       std::function<Vars(const GraphDef&, const Vars&)> lower, std::deque<Vars>& sequences)
      : builder(builder),
        opset(opset),
        rebatch(rebatch),
        lower(std::move(lower)),
        node_(node),
        sequences_(sequences),
        inputs_(std::move(inputs)),
        seen_(inputs_.size()) {}

  Builder& builder;
  const int64_t opset;
  /// Set while a fixed batch is being changed.
  const Rebatch* const rebatch;
  /// Appends a subgraph, which sees its arguments and the values around this node.
  const std::function<Vars(const GraphDef&, const Vars&)> lower;

  /// Throws if an input was given that the operator never asked about.
  Vars run(const Operator& row) &&;
  /// The results of another operator, as a part of this node. It is read in the latest opset.
  Vars apply(std::string_view type, Inputs inputs, Attributes attributes = {}) const;

  bool has(size_t input) const;
  std::optional<Var> given(size_t input) const { return has(input) ? std::optional((*this)[input]) : std::nullopt; }
  /// Throws if the input is left out.
  Var operator[](size_t input) const;
  /// A tensor or a sequence.
  Var any(size_t input) const;
  const Vars& sequence(size_t input) const;
  Var make_sequence(Vars items) const { return {&builder, -1, &sequences_.emplace_back(std::move(items))}; }
  Var appended(Var sequence, Var item) const;
  size_t input_count() const { return inputs_.size(); }
  /// At least one, and none left out.
  Vars inputs() const;
  /// An input of one element, as a scalar.
  Var scalar(size_t input) const;

  size_t output_count() const { return node_.outputs.size(); }
  bool wants(size_t output) const { return output < node_.outputs.size() && !node_.outputs[output].empty(); }

  /// The attribute, or null if the node lacks it. Throws if it is of another kind.
  template <class T>
  const T* find(std::string_view name) const {
    const Attribute* attribute = lookup(name, Attribute(std::in_place_type<T>).index());
    return attribute ? &std::get<T>(*attribute) : nullptr;
  }

  const Attributes& attributes() const { return node_.attributes; }
  /// Without a default, these throw if the node lacks the attribute.
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  /// An integer from 1 to 2^31 - 1.
  int64_t positive(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  double real(std::string_view name, std::optional<double> otherwise = {}) const;
  Dims integers(std::string_view name, std::optional<Dims> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise) != 0; }
  /// Throws unless the attribute is absent or 0.
  void refuse(std::string_view name) const;
  /// A text attribute that must be one of `options`. The first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> options) const;
  /// The attribute "axis", as an axis of the first input.
  int axis(std::optional<int64_t> otherwise = {}) const;

  /// A list that old opsets give as an attribute, and later ones as an input.
  std::optional<Shape> list(std::string_view name, size_t input) const;
  /// Such a list named "axes", as axes of a value of this rank.
  std::optional<std::vector<int>> axes(size_t input, int rank) const;

 private:
  const Attribute* lookup(std::string_view name, size_t kind) const;

  const NodeDef& node_;
  std::deque<Vars>& sequences_;
  Inputs inputs_;
  mutable std::vector<bool> seen_;
};

/// A row of the table of operators.
struct Operator {
  enum Flags : uint8_t {
    kPlain = 0,
    /// Takes several steps: 16-bit floats are widened on the way in, and the first result is rounded once.
    kWide = 1,
    /// One of TensorRT's plugins, which files put in any domain, and give a version and a namespace.
    kPlugin = 2,
    /// One of ONNX Runtime's own. Its name has its domain, if that is not the default one.
    kOnnxRuntime = 4,
  };

  std::string_view name;
  std::variant<Var (*)(const Call&), Vars (*)(const Call&)> lower;
  std::string_view attributes;  // all that it understands, separated by spaces
  int flags = kPlain;
  std::string_view limits = {};  // for docs/operators.md
};

/// Every supported operator, by name.
const std::map<std::string_view, Operator>& operators();
/// The row for a node's type, or null.
const Operator* find_operator(std::string_view type);

/// The rows of each file in operators/.
using Operators = std::vector<Operator>;
Operators activation_operators();
Operators arithmetic_operators();
Operators attention_operators();
Operators control_operators();
Operators detection_operators();
Operators fourier_operators();
Operators generator_operators();
Operators indexing_operators();
Operators matrix_operators();
Operators mmdeploy_operators();
Operators movement_operators();
Operators ngram_operators();
Operators normalization_operators();
Operators onnx_runtime_operators();
Operators onnx_runtime_attention_operators();
Operators onnx_runtime_integer_operators();
Operators onnx_runtime_weight_operators();
Operators packing_operators();
Operators quantization_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators sampling_operators();
Operators scatter_operators();
Operators selection_operators();
Operators sequence_operators();
Operators tensorrt_operators();
Operators window_operators();

/// Conv without its bias, for the quantized operators too.
Var convolve(const Call& call, Var x, Var weights);

}  // namespace ingot::onnx
