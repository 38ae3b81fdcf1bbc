#include "passes/exponents.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/carriers.h"
#include "passes/rewriter.h"

namespace ingot::passes {
namespace {

constexpr double kQuietest = 0x1p-8;
// Large values go to 2^7 and a little more. Small ones only go up to 1, since a faint sample says little about how
// large other inputs can be.
constexpr int kLoudTarget = 7, kQuietTarget = 0;
// Squares of scaled values, and the epsilons that are added to them, must stay within fp32.
constexpr int kMostExponent = 48;

/// Once a family is scaled anyway, it may as well keep clear of both ends.
bool suits(double magnitude, int exponent) {
  const double scaled = std::ldexp(magnitude, exponent);
  return exponent == 0 || magnitude == 0 ? is_comfortable(scaled) : scaled >= 16 * kQuietest && scaled <= kLoudest / 2;
}

}  // namespace

std::span<const ValueId> like_operands(const Graph& graph, const Node& node) {
  const auto* map = std::get_if<op::Map>(&node.op);
  if (!map) return carried_operands(graph, node);
  switch (map->fn) {
    case Fn::Add:
    case Fn::Sub:
    case Fn::Equal:
    case Fn::Less:
    case Fn::LessEqual: return node.inputs;
    case Fn::Mul: return {};
    default: return carried_operands(graph, node);
  }
}

bool is_comfortable(double magnitude) { return magnitude == 0 || (magnitude >= kQuietest && magnitude <= kLoudest); }

int exponent_for(double magnitude) {
  const int exponent = (magnitude > 1 ? kLoudTarget : kQuietTarget) - std::ilogb(magnitude);
  return std::clamp(exponent, -kMostExponent, kMostExponent);
}

Exponents::Exponents(const Graph& graph, const std::vector<Width>& widths, const Magnitudes& magnitudes)
    : parents_(graph.values.size()), families_(graph.values.size()) {
  std::iota(parents_.begin(), parents_.end(), 0);
  for (const Node& node : graph.nodes) {
    const ValueId result = node.result;
    // A masked score, say, is wide whatever its scale, and its huge mask must not be scaled with it.
    if (graph.type(result).dtype != DType::F32 || (widths[result].wide && !widths[result].exact)) continue;
    for (const ValueId v : like_operands(graph, node)) {
      if (!widths[v].fixed) parents_[root(v)] = root(result);
    }
  }

  const auto count = [&](ValueId v) {
    double& magnitude = families_[root(v)].magnitude;
    magnitude = std::max(magnitude, magnitudes[v]);
  };
  for (const Node& node : graph.nodes) {
    const bool fuses = is<op::Map, op::Cast, op::Reshape, op::Transpose, op::Slice, op::Pad, op::Concat>(node);
    for (const ValueId v : node.inputs) {
      families_[root(v)].lasting |= !fuses;
      if (is<op::Conv, op::Matmul>(node) && !widths[v].held) count(v);
    }
    if (!widths[node.result].wide) count(node.result);
  }
}

ValueId Exponents::root(ValueId value) {
  while (parents_[value] != value) value = parents_[value] = parents_[parents_[value]];
  return value;
}

int Exponents::settle(ValueId value, int inherited, const std::function<bool(int)>& is_free) {
  Family& family = families_[root(value)];
  if (family.exponent) return *family.exponent;
  // What stays in registers is fp32 at any scale.
  const double magnitude = family.lasting ? family.magnitude : 0;
  if (suits(magnitude, 0) && (inherited == 0 || !is_free || is_free(0))) return *(family.exponent = 0);
  if (suits(magnitude, inherited)) return *(family.exponent = inherited);
  return *(family.exponent = is_comfortable(magnitude) ? 0 : exponent_for(magnitude));
}

}  // namespace ingot::passes
