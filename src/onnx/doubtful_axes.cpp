#include "onnx/doubtful_axes.h"

#include <algorithm>

#include "graph/fold.h"

namespace ingot::onnx {
namespace {

/// Whether the input's axes are among the result's, whatever their number.
bool passes_axes_on(const NodeDef& node, const Call::Inputs& inputs, size_t input) {
  const auto is_any = [&](auto... types) { return ((node.type == types) || ...); };
  if (is_any("Add", "Sub", "Mul", "Div"))
    return inputs.size() == 2 && inputs[1 - input] && inputs[1 - input]->rank() == 0;
  return is_any("Cast", "Identity") || (node.type == "Gather" && input == 1);
}

/// A 0 in a Reshape's target stands for an extent of the input.
bool ignores_rank(const NodeDef& node, const Call::Inputs& inputs, size_t input) {
  if (node.type == "Size") return true;
  if (node.type != "Reshape" || input != 0 || inputs.size() != 2 || !inputs[1]) return false;
  const auto target = known_extents(inputs[1]->builder->graph(), inputs[1]->id);
  return target && std::ranges::all_of(*target, [](const Expr& e) { return e == -1 || e.range().lo > 0; });
}

}  // namespace

void settle(Builder& builder, const DoubtfulAxes& axes) {
  const Origins origins = builder.origins();
  if (!axes.extents.empty()) builder.set_origin(axes.node);
  for (const Expr& extent : axes.extents) {
    builder.require(max(extent - 2, -extent),
                    "the data left an extent of 1, which would change the rank; name the axes to drop");
  }
  builder.set_origins(origins);
}

DoubtfulAxes follow_doubts(Builder& builder, const NodeDef& node, const Call::Inputs& inputs,
                           std::span<const DoubtfulAxes> doubts, Var result) {
  DoubtfulAxes kept;
  const auto listed = node.attributes.find("axes");
  const Dims* axes = listed == node.attributes.end() ? nullptr : std::get_if<Dims>(&listed->second);
  if (node.type == "Squeeze" && (!axes || axes->empty()) &&
      (inputs.size() < 2 || !inputs[1] || product(inputs[1]->shape()) == 0)) {
    std::ranges::copy_if(result.shape(), std::back_inserter(kept.extents),
                         [&](const Expr& extent) { return is_data_dependent(builder.graph(), extent); });
    kept.node = builder.origins().front();
    return kept;
  }
  for (size_t k = 0; k < doubts.size(); ++k) {
    if (doubts[k].extents.empty() || ignores_rank(node, inputs, k)) continue;
    if (kept.extents.empty() && passes_axes_on(node, inputs, k)) {
      kept = doubts[k];
    } else {
      settle(builder, doubts[k]);
    }
  }
  return kept;
}

}  // namespace ingot::onnx
