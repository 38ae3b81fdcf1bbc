// A group's sum is that of its channels' sums. Its sum of squares about any centre follows from each channel's mean and
// squares about that mean (Chan's formula), in which nothing cancels. All that is then done to the tensor with one
// number for each group or channel comes to one scale and one shift.
#include <algorithm>
#include <map>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace ingot::passes {
namespace {

bool sums_groups(const Graph& graph, const Node& node) {
  const auto* reduce = std::get_if<op::Reduce>(&node.op);
  return reduce && reduce->combine == Fn::Add && reduce->axes.front() == 2 &&
         std::ssize(reduce->axes) == graph.type(node.result).rank() - 2;
}

/// Skips casts between floats, which a model in 16 bits has around its norms.
ValueId uncast(const Graph& graph, ValueId value) {
  while (graph.made_by<op::Cast>(value) && is_narrow_float(graph.type(graph.producer(value).inputs[0]).dtype))
    value = graph.producer(value).inputs[0];
  return value;
}

/// The tensor [N, C, pixels...] behind the node's operand, if the node sums groups of its channels.
std::optional<ValueId> grouped_tensor(const Graph& graph, const Node& node) {
  constexpr int64_t kMostGroups = 128, kLeastPixels = 16;  // other reductions of a reshape are better left as rows
  if (!is<op::Reduce>(node) || std::get<op::Reduce>(node.op).axes.empty() || !sums_groups(graph, node) ||
      graph.type(node.result).dtype != DType::F32) {
    return std::nullopt;
  }
  const ValueId reshaped = uncast(graph, node.inputs[0]);
  if (!graph.made_by<op::Reshape>(reshaped)) return std::nullopt;
  const ValueId x = graph.producer(reshaped).inputs[0];
  const Shape &shape = graph.type(x).shape, &grouped = graph.type(reshaped).shape;
  if (shape.size() < 3 || shape[0] != grouped[0]) return std::nullopt;
  const int64_t channels = shape[1].constant().value_or(0), groups = grouped[1].constant().value_or(0);
  const Range pixels = product(std::span(shape).subspan(2)).range();
  const bool fits = groups > 0 && groups <= kMostGroups && channels > groups && channels % groups == 0 &&
                    pixels.lo > 0 && pixels.hi >= kLeastPixels;
  return fits ? std::optional(x) : std::nullopt;
}

/// One norm. Its values are the result's, and the small ones have the shape `small`.
struct Norm {
  ValueId x = 0;  // as float32
  Shape small;    // [N, groups, channels of a group, 1...], of the grouped tensor's rank
  ValueId pixels = 0, means = 0, squares = 0;
};

/// A value of the source graph that is x * scale + shift, in any shape that starts with [N, groups] or [N, C].
struct Affine {
  const Norm* norm = nullptr;
  std::optional<ValueId> scale = {}, shift = {};
};

class NormSplitter {
 public:
  explicit NormSplitter(const Graph& graph) : graph_(graph), rewriter_(graph, Builder::Folding::Off) {}

  Graph run() {
    for (const Node& node : graph_.nodes) {
      builder_ = &rewriter_.builder(node.origins);
      if (const std::optional<ValueId> x = grouped_tensor(graph_, node); x && !affine_.contains(node.inputs[0])) {
        stand_for(node, begin_norm(node, *x));
      } else if (const Affine* deviation = squared_deviation(node)) {
        stand_for(node, sum_squares(*deviation));
      } else if (const std::optional<Affine> affine = follow(node)) {
        stand_for(node, apply(affine_[node.result] = *affine, graph_.type(node.result).shape));
      } else {
        rewriter_.copy(node);
      }
    }
    return rewriter_.finish();
  }

 private:
  ValueId map(Fn fn, ValueId a, ValueId b) { return builder_->map(fn, {a, b}); }
  ValueId reshape(ValueId v, const Shape& shape) {
    return builder_->shape(v) == shape ? v : builder_->add(op::Reshape{shape}, {v});
  }
  ValueId sum_from(int first_axis, ValueId v) {
    std::vector<int> axes = row_major(builder_->shape(v).size());
    axes.erase(axes.begin(), axes.begin() + first_axis);
    return builder_->add(op::Reduce{Fn::Add, std::move(axes)}, {v});
  }

  void stand_for(const Node& node, ValueId value) {
    rewriter_.result().values[value].storage = graph_.values[node.result].storage;
    rewriter_.replace(node, value);
  }

  ValueId begin_norm(const Node& sum, ValueId source) {
    Norm& norm = norms_[sum.result] = {rewriter_[source], graph_.type(sum.result).shape};
    if (builder_->dtype(norm.x) != DType::F32) norm.x = builder_->add(op::Cast{DType::F32}, {norm.x});
    const Shape shape = builder_->shape(norm.x);
    norm.small[2] = shape[1] / norm.small[1];
    norm.pixels = builder_->add(op::Extents{DType::I64, {}, {product(std::span(shape).subspan(2))}});
    norm.pixels = builder_->add(op::Cast{DType::F32}, {norm.pixels});
    const ValueId means = map(Fn::Div, sum_from(2, norm.x), norm.pixels), deviations = map(Fn::Sub, norm.x, means);
    const ValueId squares = sum_from(2, map(Fn::Mul, deviations, deviations));
    norm.means = reshape(means, norm.small);
    norm.squares = reshape(squares, norm.small);
    affine_[sum.inputs[0]] = {&norm};
    return sum_from(2, map(Fn::Mul, norm.means, norm.pixels));
  }

  /// The deviation, if the node sums the squares of one over its groups.
  const Affine* squared_deviation(const Node& node) const {
    const auto* square = is<op::Reduce>(node) ? graph_.made_by<op::Map>(node.inputs[0]) : nullptr;
    if (!square || square->fn != Fn::Mul) return nullptr;
    const std::vector<ValueId>& factors = graph_.producer(node.inputs[0]).inputs;
    const auto found = affine_.find(factors[0]);
    if (found == affine_.end() || factors[0] != factors[1] || found->second.scale || !found->second.shift)
      return nullptr;
    Shape groups = found->second.norm->small;
    groups[2] = 1;
    return graph_.type(node.result).shape == groups && sums_groups(graph_, node) ? &found->second : nullptr;
  }

  ValueId sum_squares(const Affine& deviation) {
    const Norm& norm = *deviation.norm;
    const ValueId offsets = map(Fn::Add, norm.means, deviation.shift.value());
    // The first term decides the sum's task, so the pass over the tensor ends before the groups are combined.
    return sum_from(2, map(Fn::Add, map(Fn::Mul, map(Fn::Mul, offsets, offsets), norm.pixels), norm.squares));
  }

  /// The operand in the norm's small shape, if it has one number for each group or channel.
  std::optional<ValueId> as_small(ValueId operand, const Norm& norm) {
    if (!graph_.made_by<op::Broadcast>(operand)) return std::nullopt;
    const ValueId numbers = graph_.producer(operand).inputs[0];
    const Shape& given = graph_.type(numbers).shape;
    if (product(std::span(given).subspan(2)) != 1) return std::nullopt;
    Shape shape(norm.small.size(), 1);
    shape[0] = given[0];
    if (given[1] != 1) shape[1] = norm.small[1], shape[2] = given[1] / norm.small[1];
    return builder_->broadcast(reshape(rewriter_[numbers], shape), norm.small);
  }

  std::optional<Affine> follow(const Node& node) {
    const auto is_affine = [&](ValueId v) { return affine_.contains(v); };
    if (std::ranges::count_if(node.inputs, is_affine) != 1) return std::nullopt;
    const size_t at = std::ranges::find_if(node.inputs, is_affine) - node.inputs.begin();
    Affine result = affine_.at(node.inputs[at]);
    const Shape &small = result.norm->small, &shape = graph_.type(node.result).shape;
    if (is<op::Reshape>(node)) {
      const bool fits = shape.size() > 2 && shape[0] == small[0] && shape[1] == small[1] * small[2];
      return fits && result.shift ? std::optional(result) : std::nullopt;
    }
    const auto* function = std::get_if<op::Map>(&node.op);
    const Fn fn = function ? function->fn : Fn::Neg;
    if (fn != Fn::Add && fn != Fn::Mul && (at != 0 || (fn != Fn::Sub && fn != Fn::Div))) return std::nullopt;
    const std::optional<ValueId> other = as_small(node.inputs[1 - at], *result.norm);
    if (!other) return std::nullopt;
    const auto number = [&](double value) { return builder_->scalar(DType::F32, value); };
    if (fn == Fn::Mul || fn == Fn::Div) result.scale = map(fn, result.scale ? *result.scale : number(1), *other);
    result.shift = map(fn, result.shift ? *result.shift : number(0), *other);
    return result;
  }

  ValueId apply(const Affine& affine, const Shape& shape) {
    ValueId y = affine.norm->x;
    Shape channels = builder_->shape(y);
    std::fill(channels.begin() + 2, channels.end(), 1);
    if (affine.scale) y = map(Fn::Mul, y, reshape(*affine.scale, channels));
    return reshape(map(Fn::Add, y, reshape(affine.shift.value(), channels)), shape);
  }

  const Graph& graph_;
  Rewriter rewriter_;
  Builder* builder_ = nullptr;
  std::map<ValueId, Norm> norms_;  // by their first sums
  std::map<ValueId, Affine> affine_;
};

}  // namespace

std::optional<Graph> split_group_norms(const Graph& graph) {
  const auto begins_norm = [&](const Node& node) { return grouped_tensor(graph, node).has_value(); };
  if (std::ranges::none_of(graph.nodes, begins_norm)) return std::nullopt;
  return NormSplitter(graph).run();
}

}  // namespace ingot::passes
