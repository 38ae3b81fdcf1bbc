#include <algorithm>
#include <map>

#include "base/lazy/recipes.h"
#include "base/tensors.h"
#include "graph/fold.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/strides.h"

namespace ingot::passes {
namespace {

/// More are rarely one layer's, as when every decoder layer projects the encoder's result. Those go in pairs, a layer's
/// keys and values: as one, they would all stay in memory, and each reader would need a kernel for its own offset.
constexpr size_t kMostSiblings = 4;

struct Projection {
  const Node *product, *last;  // the last adds the bias, if there is one
  LazyTensor weights, bias;
};

/// Matrices of one type and height, side by side.
LazyTensor side_by_side(const std::vector<Projection>& projections, LazyTensor Projection::*part) {
  std::vector<LazyTensor> parts;
  for (const Projection& p : projections) parts.push_back(p.*part);
  const int last = static_cast<int>(parts[0].dims().size()) - 1;
  return lazy::joined(std::move(parts), last);
}

/// Quantized weights must stay so, which they do only beside others of their form.
bool can_merge(const std::vector<Projection>& family) {
  if (family.size() < 2) return false;
  return std::ranges::none_of(family, lazy::has_codes, &Projection::weights) ||
         lazy::as_dequantized(side_by_side(family, &Projection::weights));
}

class Merger {
 public:
  Merger(const Graph& graph, bool with_caches)
      : graph_(graph),
        with_caches_(with_caches),
        readers_(consumers(graph)),
        uses_(use_counts(graph)),
        rewriter_(graph, Builder::Folding::On) {}

  Graph run() {
    std::map<const Node*, std::vector<Projection>> families = find_families();
    std::vector<bool> merged(graph_.values.size());
    for (const Node& node : graph_.nodes) {
      const auto family = families.find(&node);
      if (family != families.end() && can_merge(family->second)) {
        merge(family->second);
        for (const Projection& p : family->second) merged[p.product->result] = merged[p.last->result] = true;
      } else if (!merged[node.result]) {
        rewriter_.copy(node);
      }
    }
    return rewriter_.finish();
  }

 private:
  const Node* only_reader(const Node& node) const {
    const ValueId v = node.result;
    return uses_[v] == 1 && !readers_[v].empty() ? &graph_.nodes[readers_[v][0]] : nullptr;
  }

  /// A batched product reads its part of a merged result in place, and heads that several nodes read, as a rotation or
  /// a norm does, are stored anyway. Other readers would lose their place in the
  /// epilogue.
  std::optional<Projection> as_projection(const Node& node) const {
    if (!is<op::Matmul>(node) || is_batched_product(graph_, node)) return std::nullopt;
    const auto* weights = graph_.made_by<op::Constant>(node.inputs[1]);
    if (!weights || !is_float(weights->value.dtype()) || weights->value.count() == 0) return std::nullopt;
    Dims row(graph_.type(node.result).rank(), 1);
    row.back() = weights->value.dims().back();
    Projection projection{&node, &node, weights->value, filled(weights->value.dtype(), row, 0)};

    const Node* next = only_reader(node);
    if (const auto* map = next ? std::get_if<op::Map>(&next->op) : nullptr; map && map->fn == Fn::Add) {
      const LazyTensor* bias = stored_constant(graph_, next->inputs[next->inputs[0] == node.result ? 1 : 0]);
      if (!bias || bias->dims() != row) return std::nullopt;
      projection.last = next;
      projection.bias = *bias;
      next = only_reader(*next);
    }
    const Node* heads = projection.last;
    for (; next && is<op::Reshape, op::Transpose, op::Broadcast>(*next); next = only_reader(*next)) heads = next;
    const bool is_stored = heads != projection.last && graph_.type(heads->result).rank() > 3 &&
                           (uses_[heads->result] > 1 || (with_caches_ && next && is<op::Concat>(*next)));
    return is_stored || (next && is_batched_product(graph_, *next)) ? std::optional(projection) : std::nullopt;
  }

  /// By their first node. None spans a wait or the edge of a loop.
  std::map<const Node*, std::vector<Projection>> find_families() const {
    std::map<const Node*, std::vector<Projection>> families;
    std::map<ValueId, const Node*> firsts;
    for (const Node& node : graph_.nodes) {
      if (is_sync_point(node.op)) firsts.clear();
      if (auto projection = as_projection(node)) {
        families[firsts.try_emplace(node.inputs[0], &node).first->second].push_back(std::move(*projection));
      }
    }
    std::map<const Node*, std::vector<Projection>> parts;
    for (const auto& [first, family] : families) {
      const size_t each = family.size() <= kMostSiblings ? family.size() : 2;
      for (size_t k = 0; k < family.size(); ++k) parts[family[k - k % each].product].push_back(family[k]);
    }
    return parts;
  }

  void merge(const std::vector<Projection>& family) {
    Origins origins;
    for (const Projection& p : family) origins = joined(joined(origins, p.product->origins), p.last->origins);
    Builder& builder = rewriter_.builder(origins);
    const ValueId weights = builder.constant(side_by_side(family, &Projection::weights));
    ValueId all = builder.add(op::Matmul{}, {rewriter_[family[0].product->inputs[0]], weights});
    if (std::ranges::any_of(family, [](const Projection& p) { return p.last != p.product; })) {
      all = builder.map(Fn::Add, {all, builder.constant(side_by_side(family, &Projection::bias))});
    }
    std::vector<Expr> starts(builder.shape(all).size());
    for (const Projection& p : family) {
      const Shape& shape = graph_.type(p.last->result).shape;
      rewriter_[p.last->result] =
          rewriter_.builder(p.last->origins).add(op::Slice{starts, Dims(shape.size(), 1), shape}, {all});
      starts.back() += shape.back();
    }
  }

  const Graph& graph_;
  const bool with_caches_;
  std::vector<std::vector<int>> readers_;
  std::vector<int> uses_;
  Rewriter rewriter_;
};

}  // namespace

std::optional<Graph> merge_projections(const Graph& graph, bool with_caches) {
  const auto is_batched = [&](const Node& node) { return is_batched_product(graph, node); };
  if (std::ranges::none_of(graph.nodes, is_batched)) return std::nullopt;
  return Merger(graph, with_caches).run();
}

}  // namespace ingot::passes
