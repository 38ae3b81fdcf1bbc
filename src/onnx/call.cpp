#include "onnx/call.h"

#include <algorithm>

#include "onnx/sequences.h"

namespace ingot::onnx {
namespace {

template <class T>
T value_or(const T* found, std::optional<T>& otherwise, std::string_view name) {
  if (found) return *found;
  if (!otherwise) fail("expected the attribute '{}', found none", name);
  return std::move(*otherwise);
}

}  // namespace

Vars Call::run(const Operator& row) && {
  std::optional<DType> narrow;
  if ((row.flags & Operator::kWide) != 0 && !inputs_.empty() && inputs_[0] && !inputs_[0]->items &&
      is_narrow_float(inputs_[0]->dtype())) {
    narrow = inputs_[0]->dtype();
    for (auto& input : inputs_) {
      if (input && !input->items) input = cast(*input, compute_type(input->dtype()));
    }
  }
  Vars results = std::visit([&](auto function) { return Vars{function(*this)}; }, row.lower);
  for (size_t k = 0; k < inputs_.size(); ++k) {
    if (inputs_[k] && !seen_[k]) fail(ErrorKind::Unsupported, "input {} ('{}') is not supported", k, node_.inputs[k]);
  }
  if (narrow) results[0] = cast(results[0], *narrow);
  return results;
}

Vars Call::apply(std::string_view type, Inputs inputs, Attributes attributes) const {
  const NodeDef node{.inputs = std::vector<std::string>(inputs.size()), .attributes = std::move(attributes)};
  return Call(builder, node, std::move(inputs), INT64_MAX, rebatch, lower, sequences_).run(operators().at(type));
}

bool Call::has(size_t input) const {
  if (input >= inputs_.size()) return false;
  seen_[input] = true;
  return inputs_[input].has_value();
}

Var Call::operator[](size_t input) const {
  if (any(input).items) fail("expected a tensor for input {}, found a sequence or an empty optional", input);
  return any(input);
}

const Vars& Call::sequence(size_t input) const {
  if (!any(input).items) fail("expected a sequence for input {}, found a tensor", input);
  const Vars& items = *any(input).items;
  if (std::ranges::any_of(items, is_earlier)) fail("the loop reads a sequence that it carries");
  return items;
}

Var Call::appended(Var sequence, Var item) const {
  if (!sequence.items || is_none(sequence)) fail("expected a sequence to append to, found none");
  Vars items = *sequence.items;
  items.push_back(tensor(item));
  return make_sequence(std::move(items));
}

Var Call::any(size_t input) const {
  if (!has(input)) fail("expected a value for input {}, found none", input);
  return *inputs_[input];
}

Vars Call::inputs() const {
  Vars all{(*this)[0]};
  for (size_t k = 1; k < inputs_.size(); ++k) all.push_back((*this)[k]);
  return all;
}

Var Call::scalar(size_t input) const {
  const Var x = (*this)[input];
  builder.require_equal(product(x.shape()), 1,
                        fmt::format("expected one element in input {}, found {}", input, to_string(x.shape())));
  return reshape(x, {});
}

const Attribute* Call::lookup(std::string_view name, size_t kind) const {
  static constexpr std::string_view kKinds[] = {"another kind", "an integer", "a float",  "a string", "integers",
                                                "floats",       "strings",    "a tensor", "a graph",  "a reference"};
  static_assert(std::size(kKinds) == std::variant_size_v<Attribute>);
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return nullptr;
  if (found->second.index() != kind) {
    fail("expected {} for the attribute '{}', found {}", kKinds[kind], name, kKinds[found->second.index()]);
  }
  return &found->second;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  // Some exporters of plugin nodes write a list of one number.
  const auto found = node_.attributes.find(name);
  const auto* list = found == node_.attributes.end() ? nullptr : std::get_if<Dims>(&found->second);
  return list && list->size() == 1 ? list->front() : value_or(find<int64_t>(name), otherwise, name);
}

int64_t Call::positive(std::string_view name, std::optional<int64_t> otherwise) const {
  const int64_t value = integer(name, otherwise);
  if (value < 1 || value > INT32_MAX)
    fail("expected a positive 32-bit number for the attribute '{}', found {}", name, value);
  return value;
}

void Call::refuse(std::string_view name) const {
  if (flag(name)) fail(ErrorKind::Unsupported, "expected 0 for the attribute '{}', found {}", name, integer(name));
}

double Call::real(std::string_view name, std::optional<double> otherwise) const {
  return value_or(find<double>(name), otherwise, name);
}

Dims Call::integers(std::string_view name, std::optional<Dims> otherwise) const {
  return value_or(find<Dims>(name), otherwise, name);
}

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> options) const {
  const auto* given = find<std::string>(name);
  if (!given || given->empty()) return *options.begin();
  if (std::ranges::count(options, *given) > 0) return *given;
  std::string known;
  for (std::string_view option : options) known += fmt::format("{}'{}'", known.empty() ? "" : ", ", option);
  fail(ErrorKind::Unsupported, "expected one of {} for the attribute '{}', found '{}'", known, name, *given);
}

int Call::axis(std::optional<int64_t> otherwise) const {
  return to_axis(integer("axis", otherwise), (*this)[0].rank());
}

std::optional<Shape> Call::list(std::string_view name, size_t input) const {
  if (has(input)) return extents_of((*this)[input], fmt::format("the {}", name));
  if (const auto* given = find<Dims>(name)) return to_shape(*given);
  return {};
}

std::optional<std::vector<int>> Call::axes(size_t input, int rank) const {
  if (has(input)) return to_axes(integers_of((*this)[input], "the axes"), rank);
  if (const auto* given = find<Dims>("axes")) return to_axes(*given, rank);
  return {};
}

const std::map<std::string_view, Operator>& operators() {
  static const auto table = [] {
    std::map<std::string_view, Operator> rows;
    for (const auto family : {activation_operators,
                              arithmetic_operators,
                              attention_operators,
                              control_operators,
                              detection_operators,
                              fourier_operators,
                              generator_operators,
                              indexing_operators,
                              matrix_operators,
                              mmdeploy_operators,
                              movement_operators,
                              ngram_operators,
                              normalization_operators,
                              onnx_runtime_operators,
                              onnx_runtime_attention_operators,
                              onnx_runtime_integer_operators,
                              onnx_runtime_weight_operators,
                              packing_operators,
                              quantization_operators,
                              random_operators,
                              recurrent_operators,
                              reduction_operators,
                              resize_operators,
                              sampling_operators,
                              scatter_operators,
                              selection_operators,
                              sequence_operators,
                              tensorrt_operators,
                              window_operators}) {
      for (const Operator& row : family()) ensure(rows.emplace(row.name, row).second, "an operator has two rows");
    }
    return rows;
  }();
  return table;
}

const Operator* find_operator(std::string_view type) {
  if (const auto row = operators().find(type); row != operators().end()) return &row->second;
  const size_t separator = type.rfind("::");
  const auto row =
      separator == std::string_view::npos ? operators().end() : operators().find(type.substr(separator + 2));
  return row != operators().end() && (row->second.flags & Operator::kPlugin) != 0 ? &row->second : nullptr;
}

}  // namespace ingot::onnx
