#include "passes/padding.h"

#include <algorithm>

#include "base/error.h"
#include "base/tensors.h"
#include "graph/rules.h"
#include "passes/rewriter.h"
#include "passes/strides.h"
#include "shape/terms.h"

namespace ingot::passes {

namespace {

/// Whether the node can work on padded operands as it is: no true element of its result reads the padding.
bool ignores_padding(const Graph& graph, const Node& node, const IsPending& pending) {
  const op::Attributes all = attributes_of(node.op);
  const auto waits = [&](const Expr* expr) { return is_pending(*expr, pending); };
  if (std::ranges::any_of(all.expressions, waits) || std::ranges::any_of(all.extents, waits)) return false;
  const AxisMap map = axes(graph, node);
  for (size_t k = 0; k < map.size(); ++k) {
    const Shape& shape = graph.type(node.inputs[k]).shape;
    for (size_t a = 0; a < shape.size(); ++a) {
      if (waits(&shape[a]) && !map[k][a].is_aligned() && map[k][a].kind != AxisUse::Kind::Prefix) return false;
    }
  }
  return true;
}

}  // namespace

/// The rules for the primitives that do not ignore padding. A result may be larger or smaller than `padded`, if it
/// holds the true elements.
struct Padder::Rules {
  Padder& p;
  Builder& builder;
  std::vector<ValueId> in;
  std::vector<Shape> shapes;  // the operands' true ones
  Shape shape, padded;        // the result's

  bool is_pending(const Expr& expr) const { return passes::is_pending(expr, p.pending_); }

  ValueId operator()(const op::Iota&) { return builder.add(op::Iota{padded[0]}); }
  ValueId operator()(const op::Broadcast&) { return builder.add(op::Broadcast{padded}, in); }

  ValueId operator()(const op::Extents& op) {
    std::vector<ValueId> elements;
    elements.reserve(op.elements.size());
    for (const Expr& element : op.elements) elements.push_back(builder.add(op::Reshape{{1}}, {p.number(element)}));
    const ValueId all = builder.add(op::Reshape{padded}, {builder.add(op::Concat{0}, elements)});
    return builder.add(op::Cast{op.dtype}, {all});
  }

  /// Whether the padding of every group of axes lies at its end, before and after.
  bool keeps_padding_last(const Shape& from) const {
    const auto extents = [](const Shape& all, const std::vector<int>& axes) {
      Shape picked;
      for (const int axis : axes) picked.push_back(all[axis]);
      return picked;
    };
    const auto is_padded_inside = [&](const Shape& group) {
      return !group.empty() && is_pending(product(std::span(group).subspan(1)));
    };
    return std::ranges::all_of(reshape_groups(from, shape), [&](const AxisGroup& group) {
      const Shape before = extents(from, group.from), after = extents(shape, group.to);
      return !is_padded_inside(before) && !is_padded_inside(after) &&
             product(padded_shape(before, p.pending_)) == product(padded_shape(after, p.pending_));
    });
  }

  ValueId operator()(const op::Reshape&) {
    if (keeps_padding_last(shapes[0])) return builder.add(op::Reshape{padded}, in);
    ValueId position = p.number(0);
    for (int axis = 0; axis < shape.size(); ++axis) {
      position = p.apply(Fn::Add, {p.apply(Fn::Mul, {position, p.number(shape[axis])}), p.positions(padded, axis)});
    }
    std::map<int, ValueId> indices;
    for (int axis = static_cast<int>(shapes[0].size()); axis-- > 0;) {
      indices[axis] = p.apply(Fn::Rem, {position, p.number(shapes[0][axis])});
      position = p.apply(Fn::Div, {position, p.number(shapes[0][axis])});
    }
    return indices.empty() ? builder.broadcast(in[0], padded) : p.pick(in[0], indices, padded);
  }

  ValueId operator()(op::Slice op) {
    op.shape = builder.shape(in[0]);
    std::map<int, ValueId> indices;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Expr start = op.starts[axis], last = start + (padded[axis] - 1) * op.steps[axis];
      const bool stays_inside =
          !is_pending(start) && min(start, last).range().lo >= 0 && (op.shape[axis] - max(start, last)).range().lo > 0;
      if (stays_inside || !(is_pending(start) || is_pending(shape[axis]) || is_pending(shapes[0][axis]))) {
        op.shape[axis] = padded[axis];
        continue;
      }
      const ValueId offset = p.apply(Fn::Mul, {p.positions(padded, axis), p.number(op.steps[axis])});
      indices[axis] = p.apply(Fn::Add, {offset, p.number(start)});
      op.starts[axis] = 0;
      op.steps[axis] = 1;
    }
    const ValueId sliced = builder.add(op, in);
    return indices.empty() ? sliced : p.pick(sliced, indices, padded);
  }

  ValueId operator()(const op::Concat& op) {
    const ValueId joined = builder.add(op, in);
    const ValueId position = p.positions(padded, op.axis);
    ValueId source = position;
    Expr start, padded_start;
    for (size_t k = 0; k + 1 < in.size(); ++k) {
      start += shapes[k][op.axis];
      padded_start += builder.shape(in[k])[op.axis];
      if (!is_pending(shapes[k][op.axis])) continue;
      const ValueId moved = p.apply(Fn::Add, {position, p.number(padded_start - start)});
      source = p.apply(Fn::Select, {p.apply(Fn::Less, {position, p.number(start)}), source, moved});
    }
    return source == position ? joined : p.pick(joined, {{op.axis, source}}, padded);
  }

  ValueId operator()(const op::Gather& op) {
    Shape reach = builder.shape(in[0]);
    auto index = in.begin() + 1;
    for (size_t axis = 0; axis < reach.size(); ++axis) {
      const Expr& extent = shapes[0][axis];
      if (const int from = op.follows[axis]; from != op::Gather::kIndexed) {
        if (is_pending(extent) || is_pending(shape[from])) reach[axis] = padded[from];
        continue;
      }
      if (is_pending(extent)) *index = p.apply(Fn::Min, {*index, p.number(extent - 1)});
      ++index;
    }
    in[0] = p.resized(in[0], reach);
    return builder.add(op, in);
  }

  ValueId operator()(const op::Reduce& op) {
    return builder.add(op, {p.masked(in[0], shapes[0], op.axes, identity(op.combine, builder.dtype(in[0])))});
  }

  ValueId operator()(const op::Scatter& op) {
    in[1] = p.masked(in[1], shapes[1], {0}, int64_t{-1});
    return p.standalone(op, in);
  }

  /// The sort is stable, so the padding stays behind true elements of the same value.
  ValueId operator()(const op::Sort& op) {
    const DType dtype = builder.dtype(in[0]);
    const Scalar largest = is_float(dtype) ? std::numeric_limits<double>::quiet_NaN() : identity(Fn::Min, dtype);
    const ValueId keys = p.masked(in[0], shapes[0], {1}, op.descending ? identity(Fn::Max, dtype) : largest);
    return p.standalone(op::Sort{min(padded[1], builder.shape(keys)[1]), op.descending}, {keys});
  }

  ValueId operator()(const op::NonZero& op) { return p.standalone(op, {p.masked(in[0], shapes[0], {0}, int64_t{0})}); }

  ValueId operator()(const op::Nms& op) {
    in[1] = p.masked(in[1], shapes[1], {0, 1}, int64_t{0});
    return p.standalone(op, in);
  }

  ValueId operator()(const op::Choose& op) {
    return p.choose(op.condition, p.resized(in[0], padded), p.resized(in[1], padded));
  }
};

bool is_pending(const Expr& expr, const IsPending& pending) {
  return std::ranges::any_of(expr.symbols(), [&](const Symbol& size) { return pending(size.id); });
}

Shape padded_shape(Shape shape, const IsPending& pending) {
  for (Expr& extent : shape) {
    if (is_pending(extent, pending)) extent = std::max<int64_t>(extent.range().hi, 0);
  }
  return shape;
}

bool can_pad(const Graph& graph, const Node& node, const IsPending& pending) {
  if (is<op::Choose>(node) && !is_pending(std::get<op::Choose>(node.op).condition, pending)) {
    // The branches must agree wherever the padded result keeps an extent that is not constant.
    return constant_dims(padded_shape(graph.type(node.result).shape, pending)).has_value();
  }
  if (std::visit([]<class T>(const T&) { return std::is_invocable_v<Padder::Rules, T>; }, node.op)) return true;
  // Products, windows and recurrent layers are heavy, so they keep their true sizes.
  const Role role = role_of(node.op);
  const bool is_light =
      role == Role::Source || role == Role::Pointwise || role == Role::Reindexing || role == Role::Kernel;
  return is_light && !is<op::Input, op::Recurrent>(node) && ignores_padding(graph, node, pending);
}

ValueId Padder::build(const Graph& graph, const Node& node, std::vector<ValueId> operands) {
  const Type& type = graph.type(node.result);
  Rules rules{*this, builder_, std::move(operands), {}, type.shape, padded_shape(type.shape, pending_)};
  for (const ValueId v : node.inputs) rules.shapes.push_back(graph.type(v).shape);
  const bool moves_nothing = is<op::Reshape, op::Slice, op::Gather>(node) && product(builder_.shape(rules.in[0])) == 0;
  if (moves_nothing || product(rules.padded) == 0) {
    return builder_.broadcast(builder_.scalar(type.dtype, int64_t{0}), rules.padded);
  }
  const auto pad = [&]<class T>(const T& op) {
    if constexpr (std::is_invocable_v<Rules, T>) return rules(op);
    return is_standalone(node.op) ? standalone(node.op, rules.in) : builder_.add(node.op, rules.in);
  };
  return resized(std::visit(pad, node.op), rules.padded);
}

bool checks_operands(const Node& node) {
  const auto* map = std::get_if<op::Map>(&node.op);
  return map && (is_check(map->fn) || levels_of(map->fn));
}

// A check passes the index 0 within an extent of 1.
void Padder::disarm(const Graph& graph, const Node& node, const Expr& when, std::vector<ValueId>& operands) {
  const Shape& shape = graph.type(node.result).shape;
  for (int64_t k = 0; k < operands.size(); ++k) {
    ValueId& v = operands[k];
    v = masked(v, shape, row_major(shape.size()), k);
    if (is_pending(when, pending_)) v = choose(when, v, builder_.scalar(builder_.dtype(v), k));
  }
}

ValueId Padder::number(const Expr& expr) {
  if (!is_pending(expr, pending_)) return builder_.add(op::Extents{DType::I64, {}, {expr}});
  if (const auto known = numbers_.find(expr); known != numbers_.end()) return known->second;
  const auto value_of = [&](const Atom& atom) {
    if (const Expr whole = ExprAccess::of(atom); !is_pending(whole, pending_)) return number(whole);
    if (atom.kind == Atom::Kind::Symbol) return counts_.at(atom.symbol.id);
    const ValueId a = number(atom.a), b = number(atom.b);
    if (atom.kind == Atom::Kind::Min) return apply(Fn::Min, {a, b});
    if (atom.kind == Atom::Kind::Max) return apply(Fn::Max, {a, b});
    // Expressions round down, and Div and Rem towards 0.
    const ValueId rest = apply(Fn::Rem, {apply(Fn::Add, {apply(Fn::Rem, {a, b}), b}), b});
    return atom.kind == Atom::Kind::Mod ? rest : apply(Fn::Div, {apply(Fn::Sub, {a, rest}), b});
  };
  std::optional<ValueId> sum;
  if (ExprAccess::offset(expr) != 0) sum = number(ExprAccess::offset(expr));
  for (const Term& term : ExprAccess::terms(expr)) {
    ValueId value = value_of(term.factors[0]);
    for (const Atom& factor : std::span(term.factors).subspan(1)) value = apply(Fn::Mul, {value, value_of(factor)});
    if (term.coefficient != 1) value = apply(Fn::Mul, {value, number(term.coefficient)});
    sum = sum ? apply(Fn::Add, {*sum, value}) : value;
  }
  return numbers_[expr] = sum.value();
}

ValueId Padder::choose(const Expr& condition, ValueId yes, ValueId no) {
  if (condition == 1) return yes;
  if (!is_pending(condition, pending_)) return standalone(op::Choose{condition}, {yes, no});
  return apply(Fn::Select, {apply(Fn::Equal, {number(condition), number(0)}), no, yes});
}

ValueId Padder::positions(const Shape& shape, int axis) {
  Shape column(shape.size(), 1);
  column[axis] = shape[axis];
  return builder_.add(op::Reshape{column}, {builder_.add(op::Iota{shape[axis]})});
}

ValueId Padder::masked(ValueId value, const Shape& shape, const std::vector<int>& axes, Scalar fill) {
  for (const int axis : axes) {
    if (!is_pending(shape[axis], pending_)) continue;
    const ValueId is_true = apply(Fn::Less, {positions(builder_.shape(value), axis), number(shape[axis])});
    value = apply(Fn::Select, {is_true, value, builder_.scalar(builder_.dtype(value), fill)});
  }
  return value;
}

ValueId Padder::resized(ValueId value, const Shape& shape) {
  Shape growth = builder_.shape(value);
  if (growth == shape) return value;
  for (size_t axis = 0; axis < shape.size(); ++axis) growth[axis] = shape[axis] - growth[axis];
  return builder_.add(op::Pad{Shape(shape.size()), growth},
                      {value, builder_.scalar(builder_.dtype(value), int64_t{0})});
}

ValueId Padder::pick(ValueId data, const std::map<int, ValueId>& indices, const Shape& shape) {
  op::Gather op{row_major(builder_.shape(data).size())};
  std::vector<ValueId> operands{data};
  for (const auto& [axis, index] : indices) {
    op.follows[axis] = op::Gather::kIndexed;
    operands.push_back(builder_.broadcast(index, shape));
  }
  return builder_.add(op, operands);
}

ValueId Padder::standalone(Op op, std::vector<ValueId> operands) {
  Builder unfolded(builder_.graph(), Builder::Folding::Off);
  for (ValueId& v : operands) {
    if (builder_.graph().values[v].storage != builder_.dtype(v)) v = unfolded.add(op::Cast{builder_.dtype(v)}, {v});
  }
  return builder_.add(std::move(op), std::move(operands));
}

}  // namespace ingot::passes
