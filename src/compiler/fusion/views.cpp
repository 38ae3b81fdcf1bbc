#include "compiler/fusion/views.h"

#include <algorithm>

#include "compiler/fusion/indexing.h"
#include "loops/program.h"
#include "passes/rewriter.h"

namespace ingot::fusion {
namespace {

/// From the address of the value's element as a whole, which may be linear though a reshape on the way is not.
std::optional<passes::Strided> overall_strides(const Graph& graph, ValueId value, ValueId base) {
  passes::Strided view{graph.type(value).shape};
  Index axes;
  for (const Expr& extent : view.shape) axes.push_back(loops::Axis{static_cast<int>(axes.size()), extent}.index());
  Index index = axes;
  for (ValueId v = value; v != base; v = graph.producer(v).inputs[0])
    index = source_index(graph, graph.producer(v), index);
  view.start = address(graph.values[base], index);
  const auto is_fixed = [&](const Expr& expr) {
    return std::ranges::none_of(axes, [&](const Expr& axis) { return axis.symbol() && expr.uses(*axis.symbol()); });
  };
  for (const Expr& axis : axes) {
    const std::optional<Expr> stride = axis.symbol() ? view.start.stride(*axis.symbol()) : Expr(0);
    if (!stride || !is_fixed(*stride)) return std::nullopt;
    view.strides.push_back(*stride);
    view.start = view.start - *stride * axis;
  }
  return is_fixed(view.start) ? std::optional(view) : std::nullopt;
}

}  // namespace

bool is_view(const Graph& graph, ValueId value) {
  return passes::is<op::Reshape, op::Transpose, op::Broadcast>(graph.producer(value));
}

ValueId view_base(const Graph& graph, const std::vector<bool>& stored, ValueId value) {
  while (!stored[value] && is_view(graph, value)) value = graph.producer(value).inputs[0];
  return value;
}

ValueId operand_base(const Graph& graph, const std::vector<bool>& stored, const Node& node, int k) {
  const ValueId near = view_base(graph, stored, node.inputs[k]);
  const auto* slice = graph.made_by<op::Slice>(near);
  if (stored[near] || !slice || !passes::is_batched_product(graph, node) || std::ranges::min(slice->steps) < 1)
    return near;
  const ValueId far = view_base(graph, stored, graph.producer(near).inputs[0]);
  return operand_view(graph, node, k, far) ? far : near;
}

std::optional<passes::Strides> view_strides(const Graph& graph, ValueId value, ValueId base,
                                            const passes::Strides& base_strides) {
  const Shape& shape = graph.type(value).shape;
  if (value == base) return base_strides;
  if (!is_view(graph, value)) return std::nullopt;
  const Node& node = graph.producer(value);
  const Shape& from = graph.type(node.inputs[0]).shape;
  const auto source = view_strides(graph, node.inputs[0], base, base_strides);
  if (!source) return std::nullopt;
  if (passes::is<op::Reshape>(node)) return passes::reshape_strides(from, *source, shape);

  const auto* transpose = std::get_if<op::Transpose>(&node.op);
  passes::Strides strides(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (transpose) {
      strides[axis] = (*source)[transpose->order[axis]];
    } else if (from[axis] == shape[axis]) {
      strides[axis] = (*source)[axis];
    }
  }
  return strides;
}

std::optional<Expr> channel_range(const Graph& graph, ValueId value, ValueId base) {
  const Shape &part = graph.type(value).shape, &whole = graph.type(base).shape;
  if (whole.size() < 3 || *graph.values[base].layout != channels_last(whole.size())) return std::nullopt;
  if (value == base) return 0;
  const auto* slice = graph.made_by<op::Slice>(value);
  if (!slice || graph.producer(value).inputs[0] != base) return std::nullopt;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (slice->steps[axis] != 1 || (axis != 1 && (part[axis] != whole[axis] || slice->starts[axis] != 0)))
      return std::nullopt;
  }
  return slice->starts[1];
}

std::optional<passes::Strided> operand_view(const Graph& graph, const Node& node, int k, ValueId base) {
  if (graph.values[base].storage != graph.values[node.inputs[k]].storage) return std::nullopt;
  const auto strides =
      view_strides(graph, node.inputs[k], base, dense_strides(graph.type(base).shape, graph.values[base].layout));
  if (strides) return passes::as_operand(graph, node, k, *strides);
  if (passes::is<op::Conv>(node)) {
    const std::optional<Expr> start = k == 0 ? channel_range(graph, node.inputs[0], base) : std::nullopt;
    if (!start) return std::nullopt;
    return passes::Strided{graph.type(node.inputs[0]).shape,
                           dense_strides(graph.type(base).shape, graph.values[base].layout), *start};
  }
  const auto whole =
      passes::is_batched_product(graph, node) || k == 0 ? overall_strides(graph, node.inputs[k], base) : std::nullopt;
  auto operand = whole ? passes::as_operand(graph, node, k, whole->strides) : std::nullopt;
  if (operand) operand->start = whole->start;
  return operand;
}

}  // namespace ingot::fusion
