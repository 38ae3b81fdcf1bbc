#include "compiler/fusion/tasks.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/fusion/lowering.h"
#include "compiler/fusion/views.h"
#include "loops/transform.h"
#include "passes/rewriter.h"

namespace ingot::fusion {
namespace {

using loops::Reg;
using passes::is;

/// Adds outer axes in the order of `axes`. The index is 0 on all others.
Index add_axes(loops::Builder& builder, const Shape& shape, const Layout& axes) {
  Index index(shape.size());
  for (const int axis : axes) index[axis] = builder.add_axis(shape[axis]);
  return index;
}

bool is_empty(const Shape& shape) { return std::ranges::count(shape, Expr(0)) > 0; }

class GroupLowering {
 public:
  GroupLowering(const Fusion& fusion, int group)
      : fusion_(fusion),
        graph_(fusion.graph),
        group_(group),
        members_(fusion.groups.list[group].members),
        root_(graph_.producer(members_[0])),
        lowering_(graph_, fusion.stores, fusion.buffers),
        builder_(lowering_.builder()) {}

  Task run() {
    for (const ValueId v : members_) lowering_.cover(v);
    Task task;
    if (const auto* conv = std::get_if<op::Conv>(&root_.op)) {
      task.work = ConvTask{*conv, operand(0), operand(1), epilogue(channels_last(rank()))};
    } else if (is<op::Matmul>(root_)) {
      task.work = matmul();
    } else if (const auto* window = std::get_if<op::Window>(&root_.op)) {
      task.work = LoopTask{windows(*window), pool(*window)};
    } else {
      task.work = LoopTask{rows()};
    }
    task.origins = lowering_.origins(fusion_.listed);
    return task;
  }

 private:
  const Value& result() const { return graph_.values[members_[0]]; }
  const Value& source() const { return graph_.values[root_.inputs[0]]; }
  int rank() const { return result().type->rank(); }
  bool is_member(ValueId v) const { return fusion_.groups.of[v] == group_; }

  /// Where the member's element lies at the current point of the loops.
  Index index_of(ValueId member) const {
    const Node& node = graph_.producer(member);
    if (is<op::Broadcast>(node)) return row_index_;
    if (is<op::Reshape, op::Transpose>(node)) return result_index(graph_, node, index_of(node.inputs[0]));
    if (!is<op::Map, op::Cast>(node)) return outer_index_;
    return index_of(*std::ranges::find_if(node.inputs, [&](ValueId v) { return is_member(v); }));
  }

  /// That element. The sums behind it must have been made.
  Reg element(ValueId member) {
    if (const auto found = elements_.find(member); found != elements_.end()) return found->second;
    const Node& node = graph_.producer(member);
    if (is_view(graph_, member)) return element(node.inputs[0]);
    std::vector<Reg> operands;
    operands.reserve(node.inputs.size());
    for (const ValueId v : node.inputs)
      operands.push_back(is_member(v) ? element(v) : lowering_.read(v, index_of(member)));
    return elements_[member] = lowering_.pointwise(node, std::move(operands));
  }

  void store_members(bool along_row) {
    const auto is_due = [&](ValueId v) {
      return fusion_.groups.along_row[v] == along_row && !is_empty(graph_.type(v).shape);
    };
    for (const ValueId v : members_) {
      if (fusion_.stores.stored[v] && is_due(v)) lowering_.store(v, index_of(v), element(v));
    }
    for (const Pieces& piece : fusion_.stores.direct[members_[0]]) {
      const ValueId v = graph_.producer(piece.concat).inputs[piece.first];
      if (is_due(v)) lowering_.store(piece, index_of(v), element(v));
    }
  }

  View view(ValueId base, passes::Strided strided) {
    const loops::Operand operand = fusion_.buffers[base];
    return {operand.buffer,
            operand.storage,
            std::move(strided.shape),
            std::move(strided.strides),
            strided.start,
            graph_.values[base].is_quantized()};
  }

  View operand(int k) {
    ValueId base = fusion_.stores.bases.at(members_[0])[k];
    for (ValueId v = root_.inputs[k]; v != base; v = graph_.producer(v).inputs[0]) lowering_.cover(v);
    auto strided = operand_view(graph_, root_, k, base);
    if (!strided) internal_error("the layout pass left an operand that its task cannot read");
    // Only a convolution's input may lie in a Concat, among its channels.
    while (fusion_.stores.homes.contains(base)) {
      const Pieces& home = fusion_.stores.homes.at(base);
      base = home.concat;
      strided->start += fusion_.stores.offsets.at(base)[home.first];
      strided->strides = dense_strides(graph_.type(base).shape, graph_.values[base].layout);
    }
    return view(base, std::move(*strided));
  }

  loops::Program epilogue(const Layout& axes) {
    outer_index_ = add_axes(builder_, result().type->shape, axes);
    elements_[members_[0]] = builder_.accumulator(result().type->dtype);
    store_members(false);
    return builder_.finish();
  }

  MatmulTask matmul() {
    MatmulTask task{operand(0), operand(1), epilogue(row_major(rank()))};
    if (task.a.shape.size() < rank())
      task.epilogue = loops::regroup(task.epilogue, {row_major(rank() - 1), {rank() - 1}});
    return task;
  }

  loops::Program windows(const op::Window& window) {
    outer_index_ = add_axes(builder_, result().type->shape, result().layout);
    Shape sizes;
    for (const int axis : source().layout) {
      if (window.axes[axis].size > 1) sizes.emplace_back(window.axes[axis].size);
    }
    const std::vector<Expr> taps = builder_.begin_loop(sizes);
    auto tap = taps.begin();
    Index index(rank());
    Predicates predicates;
    for (const int axis : source().layout) {
      const WindowAxis& w = window.axes[axis];
      index[axis] = outer_index_[axis] * w.stride + (w.size > 1 ? *tap++ : 0) * w.dilation - w.before;
      for (Expr& predicate : inside(index[axis], source().type->shape[axis], w.before, w.after))
        predicates.push_back(std::move(predicate));
    }
    elements_[members_[0]] =
        builder_.reduce(window.combine, lowering_.read(root_.inputs[0], index, predicates), predicates);
    builder_.end_loop();
    store_members(false);
    return builder_.finish();
  }

  /// The value as a pool reads or writes it, if it is a view from the first element of a buffer.
  std::optional<View> pool_view(ValueId value) {
    const ValueId base = view_base(graph_, fusion_.stores.stored, value);
    const Shape& shape = graph_.type(value).shape;
    if (!fusion_.stores.stored[base] || is_literal(graph_, base) || is_empty(shape)) return std::nullopt;
    ValueId owner = base;
    while (fusion_.stores.homes.contains(owner)) {
      const Pieces& home = fusion_.stores.homes.at(owner);
      if (home.first > 0) return std::nullopt;
      owner = home.concat;
    }
    const auto strides =
        view_strides(graph_, value, base, dense_strides(graph_.type(owner).shape, graph_.values[owner].layout));
    return strides ? std::optional(view(owner, {shape, *strides})) : std::nullopt;
  }

  std::optional<LoopTask::Pool> pool(const op::Window& window) {
    const auto is_stored = [&](ValueId v) -> bool { return fusion_.stores.stored[v]; };
    if (std::ranges::count_if(members_, is_stored) > 1 || !fusion_.stores.direct[members_[0]].empty())
      return std::nullopt;
    const auto x = pool_view(root_.inputs[0]), y = pool_view(members_[0]);
    return x && y ? std::optional(LoopTask::Pool{window, *x, *y}) : std::nullopt;
  }

  void begin_row(const Layout& axes) {
    Shape extents;
    for (const int axis : axes) extents.push_back(source().type->shape[axis]);
    const std::vector<Expr> indices = builder_.begin_loop(extents);
    row_index_ = outer_index_;
    for (size_t k = 0; k < axes.size(); ++k) row_index_[axes[k]] = indices[k];
  }

  void end_row() {
    builder_.end_loop();
    std::erase_if(elements_, [&](const auto& entry) { return !is<op::Reduce>(graph_.producer(entry.first)); });
  }

  /// One walk along the row for each Reduce, and one for the members that are stored along it.
  loops::Program rows() {
    const std::vector<int>& reduced = std::get<op::Reduce>(root_.op).axes;
    Layout outer, inner;
    for (const int axis : source().layout) (std::ranges::binary_search(reduced, axis) ? inner : outer).push_back(axis);
    outer_index_ = add_axes(builder_, source().type->shape, outer);
    for (const ValueId v : members_) {
      const auto* reduce = graph_.made_by<op::Reduce>(v);
      if (!reduce) continue;
      const ValueId operand = graph_.producer(v).inputs[0];
      begin_row(inner);
      elements_[v] =
          builder_.reduce(reduce->combine, is_member(operand) ? element(operand) : lowering_.read(operand, row_index_));
      end_row();
    }
    store_members(false);
    begin_row(inner);
    store_members(true);
    end_row();
    return builder_.finish();
  }

  const Fusion& fusion_;
  const Graph& graph_;
  int group_;
  const std::vector<ValueId>& members_;
  const Node& root_;
  Lowering lowering_;
  loops::Builder& builder_;
  Index outer_index_, row_index_;  // into the root's result, and into a Reduce's operand
  std::map<ValueId, Reg> elements_;
};

}  // namespace

Task lower_group(const Fusion& fusion, int group) { return GroupLowering(fusion, group).run(); }

Task lower_value(const Fusion& fusion, ValueId value) {
  const Value& target = fusion.graph.values[value];
  Lowering lowering(fusion.graph, fusion.stores, fusion.buffers);
  const Index index = add_axes(lowering.builder(), target.type->shape, target.layout);
  if (!is_empty(target.type->shape)) {
    const Reg element = lowering.compute(value, index);
    lowering.store(value, index, element);
    for (const Pieces& piece : fusion.stores.direct[value]) lowering.store(piece, index, element);
  }
  return {LoopTask{lowering.builder().finish()}, lowering.origins(fusion.listed)};
}

Task lower_pieces(const Fusion& fusion, const Pieces& pieces) {
  const Graph& graph = fusion.graph;
  const Node& node = graph.producer(pieces.concat);
  const int axis = std::get<op::Concat>(node.op).axis;
  const std::vector<Expr>& offsets = fusion.stores.offsets.at(pieces.concat);
  Shape shape = graph.type(pieces.concat).shape;
  shape[axis] = offsets[pieces.last] - offsets[pieces.first];

  Lowering lowering(graph, fusion.stores, fusion.buffers);
  Index index = add_axes(lowering.builder(), shape, graph.values[pieces.concat].layout);
  index[axis] += offsets[pieces.first];
  if (!is_empty(shape)) lowering.store(pieces.concat, index, lowering.choose_piece(pieces, index));
  return {LoopTask{lowering.builder().finish()}, lowering.origins(fusion.listed)};
}

}  // namespace ingot::fusion
