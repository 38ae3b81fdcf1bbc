#include "onnx/known.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/tensors.h"
#include "graph/evaluate.h"
#include "graph/fold.h"
#include "onnx/import.h"
#include "onnx/measured.h"

namespace ingot::onnx {
namespace {

/// Shapes, axes and flags are small. A plan for each value of anything larger would be a build for each run.
constexpr int64_t kMaxSpecialized = 32;

/// `x` and all that it is computed from, in the order in which they were made. Nothing if one of them is `sought`.
std::optional<std::set<ValueId>> ancestors_without(Var x, const std::function<bool(ValueId)>& sought) {
  const Graph& graph = x.builder->graph();
  std::map<int, ValueId> measures;
  auto unseen = graph.nodes.rbegin();  // `measures` has those of the later nodes
  std::set<ValueId> found{x.id};
  for (auto v = found.rbegin(); v != found.rend(); ++v) {
    if (sought(*v)) return std::nullopt;
    const Node& node = graph.producer(*v);
    found.insert(node.inputs.begin(), node.inputs.end());
    for (const Symbol& size : sizes_used(node)) {
      if (!graph.sizes[size.id].is_data_dependent) continue;
      for (; !measures.contains(size.id) && unseen != graph.nodes.rend(); ++unseen) {
        for (const int defined : defined_sizes(unseen->op)) measures[defined] = unseen->result;
      }
      if (measures.contains(size.id)) found.insert(measures.at(size.id));
    }
  }
  return found;
}

std::set<ValueId> ancestors(Var x) {
  return ancestors_without(x, [](ValueId) { return false; }).value();
}

bool is_large_input(const Builder& builder, ValueId v) {
  if (!builder.graph().made_by<op::Input>(v)) return false;
  const Expr count = product(builder.shape(v));
  return builder.typical(count) > kMaxSpecialized || is_open(builder.graph(), count);
}

bool needs_run(const Builder& builder, ValueId v) {
  const Graph& graph = builder.graph();
  return is_sync_point(graph.producer(v).op) || graph.made_by<op::Custom>(v) || graph.made_by<op::Draw>(v) ||
         is_large_input(builder, v);
}

struct Ratio {
  Expr numerator;
  int64_t denominator = 1;
  /// A rounded quotient is inexact, but lies on the right side of every integer.
  bool exact = true;

  Expr floor() const { return numerator / denominator; }
  Expr ceil() const { return (numerator + denominator - 1) / denominator; }
};
using Ratios = std::vector<Ratio>;

/// Every integer up to this is a float.
constexpr int64_t kExactIntegers = 1 << 24, kMaxDenominator = 1 << 10;

std::optional<Ratio> to_ratio(double value) {
  for (int64_t denominator = 1; denominator <= kMaxDenominator; denominator *= 2) {
    const double scaled = value * static_cast<double>(denominator);
    if (scaled == std::floor(scaled) && std::abs(scaled) < kExactIntegers) {
      return Ratio{static_cast<int64_t>(scaled), denominator};
    }
  }
  return {};
}

std::optional<Ratio> apply(Fn fn, const Ratio& a, const Ratio& b) {
  if (fn == Fn::Floor) return Ratio{a.floor()};
  if (fn == Fn::Ceil) return Ratio{a.ceil()};
  const int64_t both = a.denominator * b.denominator;
  if (!a.exact || !b.exact || both > kMaxDenominator) return {};
  const Expr left = a.numerator * b.denominator, right = b.numerator * a.denominator;
  switch (fn) {
    case Fn::Neg: return Ratio{-a.numerator, a.denominator};
    case Fn::Add: return Ratio{left + right, both};
    case Fn::Sub: return Ratio{left - right, both};
    case Fn::Min: return Ratio{min(left, right), both};
    case Fn::Max: return Ratio{max(left, right), both};
    case Fn::Mul: return Ratio{a.numerator * b.numerator, both};
    case Fn::Div: {
      const int64_t divisor = right.constant().value_or(0);
      if (divisor <= 0) return {};
      if (left.divisor() % divisor == 0) return Ratio{left / divisor};
      return Ratio{left, divisor, (divisor & (divisor - 1)) == 0};
    }
    default: return {};
  }
}

/// Follows float arithmetic on sizes in exact fractions.
struct Tracer {
  const Graph& graph;
  Shape numerators;  // each must be small enough to be a float
  int budget = 256;  // of nodes: real chains are short

  std::optional<Ratios> trace(ValueId v) {
    auto ratios = --budget > 0 ? step(v) : std::nullopt;
    if (!ratios) return {};
    for (const Ratio& ratio : *ratios) {
      if (ratio.numerator.range().lo >= kExactIntegers || ratio.numerator.range().hi <= -kExactIntegers) return {};
      numerators.push_back(ratio.numerator);
    }
    return ratios;
  }

  std::optional<Ratios> step(ValueId v) {
    const Type& type = graph.type(v);
    const int64_t count = product(type.shape).constant().value_or(kMaxExtents + 1);
    if (count > kMaxExtents || is_narrow_float(type.dtype)) return {};
    Ratios out;
    if (!is_float(type.dtype)) {
      const auto integers = known_extents(graph, v);
      if (!integers) return {};
      for (const Expr& integer : *integers) out.push_back({integer});
      return out;
    }
    if (const auto tensor = known_tensor(graph, v)) {
      for (int64_t i = 0; i < count; ++i) {
        const auto ratio = to_ratio(as_double(element(*tensor, i)));
        if (!ratio) return {};
        out.push_back(*ratio);
      }
      return out;
    }
    const Node& node = graph.producer(v);
    Ratios all;
    for (ValueId input : node.inputs) {
      const auto operand = trace(input);
      if (!operand) return {};
      all.insert(all.end(), operand->begin(), operand->end());
    }
    if (std::holds_alternative<op::Cast>(node.op)) return all;
    if (const auto positions = moved_positions(graph, node.op, node.inputs)) {
      for (int64_t position : *positions) out.push_back(all[position]);
      return out;
    }
    const auto* map = std::get_if<op::Map>(&node.op);
    if (!map) return {};
    for (int64_t i = 0; i < count; ++i) {
      const auto ratio = apply(map->fn, all[i], all[all.size() - count + i]);
      if (!ratio) return {};
      out.push_back(*ratio);
    }
    return out;
  }
};

}  // namespace

std::optional<std::string> data_source(Var x) {
  const std::set<ValueId> sources = ancestors(x);
  for (const Port& input : x.builder->graph().inputs) {
    if (sources.contains(input.value) && is_large_input(*x.builder, input.value)) return input.name;
  }
  return {};
}

bool must_measure(Var x) {
  return !ancestors_without(x, [&](ValueId v) { return needs_run(*x.builder, v); });
}

bool depends_on_data(Var x) {
  const Graph& graph = x.builder->graph();
  const auto is_real_input = [&](ValueId v) { return graph.made_by<op::Input>(v) && is_float(graph.type(v).dtype); };
  return !ancestors_without(x, [&](ValueId v) { return needs_run(*x.builder, v) || is_real_input(v); });
}

Tensor tensor_of(Var x, std::string_view what) {
  const Graph& graph = x.builder->graph();
  if (auto tensor = known_tensor(graph, x.id)) return *tensor;
  if (const auto source = data_source(x)) {
    fail(ErrorKind::Unsupported,
         "expected {} to follow from shapes and small inputs, found a dependence on the data of input '{}'", what,
         *source);
  }
  const std::set<ValueId> sources = ancestors(x);
  std::vector<std::string> names;
  for (const Port& input : graph.inputs) {
    if (sources.contains(input.value)) names.push_back(input.name);
  }
  if (!names.empty()) {
    throw NeedsSpecialization(fmt::format("the value of input '{}' decides {}", names[0], what), names);
  }
  if (!std::ranges::all_of(graph.sizes, &SizeInfo::is_data_dependent)) {
    throw NeedsSpecialization(fmt::format("the inputs' sizes decide {}", what), {});
  }
  if (depends_on_data(x))
    fail(ErrorKind::Unsupported, "expected {} to be known before the run, found that a loop or a search decides it",
         what);
  // A constant after all, by way of something too large to fold.
  std::map<ValueId, Tensor> values;
  for (ValueId v : sources) {
    std::vector<Tensor> operands;
    for (ValueId input : graph.producer(v).inputs) operands.push_back(values.at(input));
    values[v] = evaluate(graph.producer(v).op, operands, {});
  }
  return values.at(x.id);
}

Dims integers_of(Var x, std::string_view what) {
  const Tensor tensor = converted(tensor_of(x, what), DType::I64);
  return {tensor.data<int64_t>(), tensor.data<int64_t>() + tensor.count()};
}

std::vector<double> reals_of(Var x, std::string_view what) {
  const Tensor tensor = converted(tensor_of(x, what), DType::F64);
  return {tensor.data<double>(), tensor.data<double>() + tensor.count()};
}

Shape extents_of(Var x, std::string_view what) {
  if (auto known = known_extents(x.builder->graph(), x.id)) return *known;
  if (!must_measure(x)) return to_shape(integers_of(x, what));
  Shape shape;
  for (const Var scalar : scalars_of(x, what)) shape.push_back(to_extent(scalar, what));
  return shape;
}

int64_t constant_of(const Expr& extent, std::string_view what) {
  if (const auto value = extent.constant()) return *value;
  throw NeedsSpecialization(fmt::format("the inputs' sizes decide {}", what), {});
}

std::optional<Shape> truncated_extents(Var x) {
  Tracer tracer{x.builder->graph()};
  const auto ratios = tracer.trace(x.id);
  if (!ratios) return {};
  for (const Expr& numerator : tracer.numerators) {
    for (const Expr& signed_numerator : {numerator, -numerator}) {
      x.builder->require(kExactIntegers - signed_numerator, "a size is too large for exact float arithmetic");
    }
  }
  Shape result;
  for (const auto& [numerator, denominator, exact] : *ratios) {
    result.push_back(denominator == 1 ? numerator : max(numerator, 0) / denominator - max(-numerator, 0) / denominator);
  }
  return result;
}

}  // namespace ingot::onnx
