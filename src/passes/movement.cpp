#include <algorithm>
#include <cmath>
#include <utility>

#include "base/tensors.h"
#include "graph/fold.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace ingot::passes {
namespace {

/// Each rule gives the value that replaces a node, if it applies. The operands are already rewritten.
class Rules {
 public:
  Rules(Rewriter& rewriter, const Node& node)
      : rewriter_(rewriter), graph_(rewriter.result()), node_(node), operands_(rewriter.operands(node)) {}

  std::optional<ValueId> operator()(const auto&) { return std::nullopt; }

  std::optional<ValueId> operator()(const op::Reshape& reshape) {
    if (!graph_.made_by<op::Reshape>(operands_[0])) return std::nullopt;
    const Node inner = graph_.producer(operands_[0]);
    return absorbing(inner).add(reshape, inner.inputs);
  }

  std::optional<ValueId> operator()(const op::Transpose& transpose) {
    const Node inner = graph_.producer(operands_[0]);
    if (const auto* first = std::get_if<op::Transpose>(&inner.op)) {
      return absorbing(inner).add(op::Transpose{permuted(first->order, transpose.order)}, inner.inputs);
    }
    // Channels-last graphs pad, transpose and convolve. Swapped, the padding reaches the convolution.
    if (const auto* pad = std::get_if<op::Pad>(&inner.op)) {
      Builder& builder = absorbing(inner);
      return builder.add(op::Pad{permuted(pad->before, transpose.order), permuted(pad->after, transpose.order)},
                         {builder.add(transpose, {inner.inputs[0]}), inner.inputs[1]});
    }
    return std::nullopt;
  }

  std::optional<ValueId> operator()(const op::Map& map) {
    const std::optional<bool> choice = map.fn == Fn::Select ? uniform_truth(operands_[0]) : std::nullopt;
    return choice ? operands_[*choice ? 1 : 2] : before_broadcast();
  }
  std::optional<ValueId> operator()(const op::Cast&) { return before_broadcast(); }

  std::optional<ValueId> operator()(const op::Matmul&) {
    const auto zeros = empty_sum();
    return zeros ? zeros : scaled_afterwards();
  }

  /// Neighbouring pieces that were cut from one value are one piece, which may be all of that value.
  std::optional<ValueId> operator()(const op::Concat& concat) {
    std::vector<ValueId> pieces;
    for (const ValueId v : operands_) {
      const std::optional<ValueId> both = pieces.empty() ? std::nullopt : rejoined(pieces.back(), v, concat.axis);
      both ? pieces.back() = *both : pieces.emplace_back(v);
    }
    if (pieces.size() == operands_.size()) return std::nullopt;
    return rewriter_.builder(node_.origins).add(concat, pieces);
  }

  /// One constant index is a slice, which needs no copy.
  std::optional<ValueId> operator()(const op::Gather& gather) {
    const Shape from = graph_.type(operands_[0]).shape, to = graph_.type(operands_[1]).shape;
    const LazyTensor* index = operands_.size() == 2 ? stored_constant(graph_, operands_[1]) : nullptr;
    if (!index || index->count() != 1) return std::nullopt;
    const int64_t position = std::get<int64_t>(element(*index, 0));
    op::Slice slice{Shape(from.size()), Dims(from.size(), 1), Shape(from.size(), 1)};
    Shape unfollowed = to;
    int previous = -1;
    for (size_t axis = 0; axis < from.size(); ++axis) {
      const int follows = gather.follows[axis];
      if (follows == op::Gather::kIndexed) {
        if (position < 0 || position >= from[axis].range().lo) return std::nullopt;
        slice.starts[axis] = position;
      } else {
        if (follows <= std::exchange(previous, follows)) return std::nullopt;
        slice.shape[axis] = std::exchange(unfollowed[follows], 1);
      }
    }
    if (product(unfollowed) != 1) return std::nullopt;
    Builder& builder = rewriter_.builder(node_.origins);
    return builder.add(op::Reshape{to}, {builder.add(slice, {operands_[0]})});
  }

  std::optional<ValueId> operator()(op::Conv conv) {
    if (const auto zeros = empty_sum()) return zeros;
    const Node inner = graph_.producer(operands_[0]);
    const auto* pad = std::get_if<op::Pad>(&inner.op);
    if (!pad || conv.transposed || !is_zero(inner.inputs[1])) return std::nullopt;
    for (size_t axis = 0; axis < pad->before.size(); ++axis) {
      const Expr &before = pad->before[axis], &after = pad->after[axis];
      if (before == 0 && after == 0) continue;
      if (axis < 2 || !absorb(conv.axes[axis - 2].before, before) || !absorb(conv.axes[axis - 2].after, after))
        return std::nullopt;
    }
    if (is_empty(inner.inputs[0])) return std::nullopt;
    return absorbing(inner).add(std::move(conv), {inner.inputs[0], operands_[1]});
  }

 private:
  template <class T>
  static std::vector<T> permuted(const std::vector<T>& items, const std::vector<int>& order) {
    std::vector<T> result;
    result.reserve(order.size());
    for (const int axis : order) result.push_back(items[axis]);
    return result;
  }

  /// Adds `pad` to a convolution's own, unless it crops: the cropped elements would take the place of zeros. With no
  /// zeros to replace, a pad that only might crop is harmless, and that is how "same" padding of a dynamic size looks.
  static bool absorb(Expr& own, const Expr& pad) {
    if (pad.range().lo < 0 && (own != 0 || pad.is_constant())) return false;
    own += pad;
    return true;
  }

  Builder& absorbing(const Node& inner) { return rewriter_.builder(joined(inner.origins, node_.origins)); }

  std::optional<ValueId> rejoined(ValueId first, ValueId second, int axis) {
    const auto *a = graph_.made_by<op::Slice>(first), *b = graph_.made_by<op::Slice>(second);
    if (!a || !b || graph_.producer(first).inputs != graph_.producer(second).inputs || a->steps != b->steps)
      return std::nullopt;
    op::Slice both = *a;
    Shape next = a->starts;
    next[axis] += a->shape[axis] * a->steps[axis];
    both.shape[axis] += b->shape[axis];
    if (next != b->starts) return std::nullopt;
    const Node inner = graph_.producer(second);
    return rewriter_.builder(joined(graph_.producer(first).origins, inner.origins)).add(both, inner.inputs);
  }

  /// As a traced export's mask is, where the model was given none.
  std::optional<bool> uniform_truth(ValueId condition) const {
    const LazyTensor* constant = stored_constant(graph_, condition);
    if (!constant || constant->count() == 0) return std::nullopt;
    const Tensor truths = constant->get();
    const int64_t falses = std::count(truths.data<uint8_t>(), truths.data<uint8_t>() + truths.count(), 0);
    return falses == 0 || falses == truths.count() ? std::optional(falses == 0) : std::nullopt;
  }

  bool is_empty(ValueId v) const { return product(graph_.type(v).shape) == 0; }

  bool is_zero(ValueId v) const {
    const auto* constant = graph_.made_by<op::Constant>(v);
    return constant && as_double(element(constant->value, 0)) == 0;
  }

  std::optional<ValueId> empty_sum() {
    if (!is_empty(operands_[0]) && !is_empty(operands_[1])) return std::nullopt;
    const std::vector<Type> types{graph_.type(operands_[0]), graph_.type(operands_[1])};
    const Type type = infer(node_.op, types);
    Builder& builder = rewriter_.builder(node_.origins);
    return builder.add(op::Broadcast{type.shape}, {builder.constant(filled(type.dtype, Dims(type.rank(), 1), 0))});
  }

  /// The value without a constant factor that only views separate from a slice, and the factor.
  std::pair<ValueId, double> without_factor(ValueId value, Origins& origins) {
    const Node node = graph_.producer(value);
    if (is<op::Reshape, op::Transpose>(node)) {
      const auto [plain, factor] = without_factor(node.inputs[0], origins);
      return {factor == 1 ? value : rewriter_.builder(node.origins).add(node.op, {plain}), factor};
    }
    const auto* map = std::get_if<op::Map>(&node.op);
    if (!map || (map->fn != Fn::Mul && map->fn != Fn::Div)) return {value, 1};
    const int k = map->fn == Fn::Mul && stored_constant(graph_, node.inputs[0]) ? 0 : 1;
    const LazyTensor* constant = stored_constant(graph_, node.inputs[k]);
    ValueId source = node.inputs[1 - k];
    while (is<op::Reshape, op::Transpose>(graph_.producer(source))) source = graph_.producer(source).inputs[0];
    if (!constant || constant->count() != 1 || !graph_.made_by<op::Slice>(source)) return {value, 1};
    const double given = as_double(element(*constant, 0)), factor = map->fn == Fn::Mul ? given : 1 / given;
    // An extreme factor may be what keeps the product in range.
    if (!(std::abs(std::log2(std::abs(factor))) <= 8)) return {value, 1};
    origins = joined(origins, node.origins);
    return {node.inputs[1 - k], factor};
  }

  /// Attention scales slices of one projection. Scaling their product instead lets it read them in place.
  std::optional<ValueId> scaled_afterwards() {
    if (graph_.type(operands_[0]).dtype != DType::F32 || graph_.type(operands_[1]).rank() <= 2) return std::nullopt;
    Origins origins;
    const auto [a, left] = without_factor(operands_[0], origins);
    const auto [b, right] = without_factor(operands_[1], origins);
    if (left == 1 && right == 1) return std::nullopt;
    Builder& builder = rewriter_.builder(joined(origins, node_.origins));
    return builder.map(Fn::Mul, {builder.add(node_.op, {a, b}), builder.scalar(DType::F32, left * right)});
  }

  std::optional<ValueId> before_broadcast() {
    const Shape full = graph_.type(operands_[0]).shape;
    Shape distinct(full.size(), 1);
    std::vector<ValueId> sources;
    for (const ValueId v : operands_) {
      if (!graph_.made_by<op::Broadcast>(v)) return std::nullopt;
      sources.push_back(graph_.producer(v).inputs[0]);
      for (size_t axis = 0; axis < full.size(); ++axis) {
        if (graph_.type(sources.back()).shape[axis] != 1) distinct[axis] = full[axis];
      }
    }
    if (distinct == full) return std::nullopt;
    Builder& builder = rewriter_.builder(node_.origins);
    for (ValueId& v : sources) v = builder.add(op::Broadcast{distinct}, {v});
    return builder.add(op::Broadcast{full}, {builder.add(node_.op, sources)});
  }

  Rewriter& rewriter_;
  const Graph& graph_;
  const Node& node_;
  std::vector<ValueId> operands_;
};

}  // namespace

Graph simplify_movement(const Graph& graph) {
  Rewriter rewriter(graph, Builder::Folding::On);
  for (const Node& node : graph.nodes) {
    if (const auto value = std::visit(Rules(rewriter, node), node.op)) {
      rewriter.replace(node, *value);
    } else {
      rewriter.copy(node);
    }
  }
  return rewriter.finish();
}

}  // namespace ingot::passes
