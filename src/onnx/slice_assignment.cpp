#include "onnx/slice_assignment.h"

#include <algorithm>

#include "base/tensors.h"

namespace ingot::onnx {
namespace {

/// Element k is start + k * step.
struct Progression {
  Expr start;
  int64_t step = 0;
};

std::optional<Progression> constant_progression(const LazyTensor& constant) {
  if (constant.dtype() != DType::I64 || constant.count() == 0) return std::nullopt;
  const Tensor tensor = constant.get();
  const std::span numbers(tensor.data<const int64_t>(), tensor.count());
  if (std::ranges::min(numbers) < 0) return std::nullopt;
  const int64_t step = numbers.size() > 1 ? numbers[1] - numbers[0] : 0;
  const auto breaks = [&](int64_t a, int64_t b) { return b - a != step; };
  if (std::ranges::adjacent_find(numbers, breaks) != numbers.end()) return std::nullopt;
  return Progression{numbers[0], step};
}

/// For a value with at most one long axis.
std::optional<Progression> progression_of(const Graph& graph, ValueId value, int most_nodes = 8) {
  const Node& node = graph.producer(value);
  if (const auto* constant = std::get_if<op::Constant>(&node.op)) return constant_progression(constant->value);
  if (std::holds_alternative<op::Iota>(node.op)) return Progression{0, 1};
  if (const auto* extents = std::get_if<op::Extents>(&node.op))
    return extents->elements.size() == 1 ? std::optional(Progression{extents->elements[0]}) : std::nullopt;
  const std::optional<Progression> first =
      most_nodes > 0 && !node.inputs.empty() ? progression_of(graph, node.inputs[0], most_nodes - 1) : std::nullopt;
  if (!first) return std::nullopt;
  if (std::holds_alternative<op::Reshape>(node.op)) return first;
  if (std::holds_alternative<op::Broadcast>(node.op)) return first->step == 0 ? first : std::nullopt;
  if (const auto* slice = std::get_if<op::Slice>(&node.op); slice && slice->starts.size() == 1)
    return Progression{first->start + slice->starts[0] * first->step, first->step * slice->steps[0]};
  const auto* map = std::get_if<op::Map>(&node.op);
  const std::optional<Progression> second =
      map && node.inputs.size() == 2 ? progression_of(graph, node.inputs[1], most_nodes - 1) : std::nullopt;
  if (second && map->fn == Fn::Add) return Progression{first->start + second->start, first->step + second->step};
  if (second && map->fn == Fn::Mul && second->step == 0 && second->start == 1) return first;
  return std::nullopt;
}

/// One coordinate of the indices. It changes along one axis of their grid, or along none.
struct Coordinate {
  Progression positions;
  std::optional<size_t> along;
};

std::optional<Coordinate> concatenated_coordinate(const Graph& graph, ValueId piece, const Shape& grid) {
  if (graph.made_by<op::Reshape>(piece)) piece = graph.producer(piece).inputs[0];
  if (graph.type(piece).shape != grid) return std::nullopt;
  while (graph.made_by<op::Broadcast>(piece)) piece = graph.producer(piece).inputs[0];
  const Shape& own = graph.type(piece).shape;
  const std::optional<Progression> positions = progression_of(graph, piece);
  const auto along = std::ranges::find(own, product(own));
  if (!positions || (product(own) != 1 && along == own.end())) return std::nullopt;
  return Coordinate{*positions, product(own) == 1 ? std::nullopt : std::optional<size_t>(along - own.begin())};
}

std::optional<Coordinate> constant_coordinate(const Tensor& indices, int64_t which) {
  const Dims& dims = indices.dims();
  const auto at = [&](int64_t point) { return indices.data<int64_t>()[point * dims.back() + which]; };
  const int64_t points = indices.count() / dims.back();
  for (int64_t point = 0; point < points; ++point) {
    if (at(point) < 0 || at(point) > INT32_MAX) return std::nullopt;
  }
  Coordinate found{{at(0)}};
  int64_t stride = points;
  for (size_t axis = 0; axis + 1 < dims.size() && !found.along; ++axis) {
    stride /= dims[axis];
    if (dims[axis] > 1 && at(stride) != at(0)) found = {{at(0), at(stride) - at(0)}, axis};
  }
  for (int64_t point = 0; point < points; ++point) {
    if (at(point) != at(0) + point / stride % dims[found.along.value_or(0)] * found.positions.step) return std::nullopt;
  }
  return found;
}

std::optional<Coordinate> coordinate_of(const Graph& graph, ValueId indices, const Shape& grid, int64_t which) {
  const Node& node = graph.producer(indices);
  if (const auto* constant = std::get_if<op::Constant>(&node.op)) {
    const bool fits = constant->value.dtype() == DType::I64 && constant->value.count() > 0 && grid.size() > 1;
    return fits ? constant_coordinate(constant->value.get(), which) : std::nullopt;
  }
  const auto* concat = std::get_if<op::Concat>(&node.op);
  if (!concat || concat->axis != std::ssize(grid) || graph.type(indices).shape.back() != std::ssize(node.inputs))
    return std::nullopt;
  return concatenated_coordinate(graph, node.inputs[which], grid);
}

/// The elements that the indices name, in the order that they name them.
std::optional<op::Slice> slice_of(const Graph& graph, const Shape& data, ValueId indices) {
  Shape grid = graph.type(indices).shape;
  const int64_t depth = grid.back().range().hi;
  grid.pop_back();
  op::Slice box{Shape(data.size()), Dims(data.size(), 1), data};
  std::vector<size_t> walked, long_axes;
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    if (grid[axis] != 1) long_axes.push_back(axis);
  }
  for (int64_t axis = 0; axis < depth; ++axis) {
    const std::optional<Coordinate> coordinate = coordinate_of(graph, indices, grid, axis);
    if (!coordinate) return std::nullopt;
    const auto& [positions, along] = *coordinate;
    if (along) walked.push_back(*along);
    box.starts[axis] = positions.start;
    box.steps[axis] = along ? positions.step : 1;
    box.shape[axis] = along ? grid[*along] : 1;
    const Expr room = data[axis] - positions.start - (box.shape[axis] - 1) * box.steps[axis] - 1;
    if (box.steps[axis] < 1 || positions.start.range().lo < 0 || room.range().lo < 0) return std::nullopt;
  }
  return walked == long_axes ? std::optional(box) : std::nullopt;
}

/// What `value` is this slice of, perhaps cut one axis at a time.
std::optional<ValueId> source_of(const Graph& graph, ValueId value, const op::Slice& box, const Shape& whole) {
  Shape starts(whole.size());
  Dims steps(whole.size(), 1);
  for (; graph.made_by<op::Slice>(value); value = graph.producer(value).inputs[0]) {
    const op::Slice& slice = *graph.made_by<op::Slice>(value);
    for (size_t axis = 0; axis < whole.size(); ++axis) {
      starts[axis] = slice.starts[axis] + starts[axis] * slice.steps[axis];
      steps[axis] *= slice.steps[axis];
    }
  }
  const bool is_same = graph.type(value).shape == whole && starts == box.starts && steps == box.steps;
  return is_same ? std::optional(value) : std::nullopt;
}

/// Of the whole's shape, with zeros between and around the box's elements.
Var padded(Var part, const op::Slice& box, const Shape& whole) {
  for (int axis = 0; axis < std::ssize(whole); ++axis) {
    const Expr length = box.shape[axis] * box.steps[axis];
    if (box.steps[axis] > 1)
      part = regroup(pad(unsqueeze(part, axis + 1), axis + 1, 0, box.steps[axis] - 1, 0), axis, 2, {length});
    part = pad(part, axis, box.starts[axis], whole[axis] - box.starts[axis] - length, 0);
  }
  return part;
}

/// The same with anything outside the box. In `x[box] += y`, this reads x at its own place, so the result can join the
/// epilogue that makes x.
Var spread(Var part, const op::Slice& box, const Shape& whole, int most_nodes = 3) {
  const Graph& graph = part.builder->graph();
  if (const std::optional<ValueId> source = source_of(graph, part.id, box, whole)) return {part.builder, *source};
  const Node node = graph.producer(part.id);
  if (most_nodes == 0 || !std::holds_alternative<op::Map>(node.op) || node.inputs.size() != 2 ||
      !is_float(part.dtype()))
    return padded(part, box, whole);
  const auto operand = [&](int k) { return spread({part.builder, node.inputs[k]}, box, whole, most_nodes - 1); };
  const Fn fn = std::get<op::Map>(node.op).fn;
  // Anything else could make a NaN or an infinity of the zeros.
  return fn == Fn::Add || fn == Fn::Sub || fn == Fn::Mul ? make(node.op, {operand(0), operand(1)})
                                                         : padded(part, box, whole);
}

}  // namespace

std::optional<Var> assign_slice(Var data, Var indices, Var updates) {
  const Shape whole = data.shape();
  const std::optional<op::Slice> box = data.coded ? std::nullopt : slice_of(data.builder->graph(), whole, indices.id);
  if (!box || product(box->shape) == 0) return std::nullopt;
  Var inside = constant(*data.builder, filled(DType::Bool, Dims(whole.size(), 1), int64_t{1}));
  const Var yes = inside;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (box->shape[axis] == whole[axis]) continue;
    op::Slice line{Shape(whole.size()), Dims(whole.size(), 1), Shape(whole.size(), 1)};
    Shape extents = line.shape;
    line.starts[axis] = box->starts[axis], line.steps[axis] = box->steps[axis], line.shape[axis] = box->shape[axis];
    extents[axis] = whole[axis];
    const Var mask = padded(broadcast(yes, line.shape), line, extents);
    inside = inside.id == yes.id ? broadcast(mask, whole) : inside & mask;
  }
  return select(inside, spread(reshape(updates, box->shape), *box, whole), data);
}

}  // namespace ingot::onnx
