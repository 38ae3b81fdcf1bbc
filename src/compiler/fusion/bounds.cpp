#include "compiler/fusion/bounds.h"

#include <algorithm>
#include <set>

#include "compiler/fusion/views.h"
#include "passes/rewriter.h"

namespace ingot::fusion {
namespace {

using passes::is;

constexpr size_t kMaxBuffers = 24;
constexpr int kMaxSize = 192;
// Up to this many elements, a launch costs more than testing which piece each belongs to.
constexpr int64_t kMaxRunElements = 1 << 16;

/// What computing a value adds to a program.
struct Footprint {
  std::set<ValueId> buffers;  // all of them, or else too many
  int size = 1;               // nodes, counted as a tree

  Footprint operator+(Footprint other) const {
    for (const ValueId buffer : buffers) {
      if (other.buffers.size() <= kMaxBuffers) other.buffers.insert(buffer);
    }
    other.size = std::min(other.size + size, 2 * kMaxSize);
    return other;
  }
  bool fits(size_t other_buffers = 1) const {
    return buffers.size() + other_buffers <= kMaxBuffers && size <= kMaxSize;
  }
};

class Bounder {
 public:
  Bounder(const Graph& graph, const Groups& groups, Stores& stores)
      : graph_(graph),
        groups_(groups),
        stores_(stores),
        computed_(graph.values.size()),
        reshapes_(graph.values.size()),
        sides_(groups.list.size()) {}

  void run() {
    for (const Node& node : graph_.nodes) {
      const ValueId result = node.result;
      if (!groups_.floats(result)) {
        bound_sides(node);
      } else if (!(is<op::Concat>(node) && stores_.stored[result])) {
        while (!sum(node).fits(1 + stores_.direct[result].size()) && store_largest(node)) continue;
      }
      computed_[result] = sum(node);
      bound_reshapes(node);
    }
    std::set<std::pair<ValueId, int>> direct;
    for (const std::vector<Pieces>& list : stores_.direct) {
      for (const Pieces& piece : list) direct.emplace(piece.concat, piece.first);
    }
    for (const auto& [value, piece] : stores_.homes) direct.emplace(piece.concat, piece.first);
    for (const GraphState& state : graph_.states) {
      if (grows_in_place(graph_, state)) direct.emplace(graph_.outputs[state.output].value, 0);  // it is there already
    }
    for (const Node& node : graph_.nodes) {
      if (is<op::Concat>(node) && stores_.stored[node.result]) split_into_runs(node, direct);
    }
  }

 private:
  Footprint read(ValueId v) const {
    const ValueId base = view_base(graph_, stores_.stored, v);
    if (is_literal(graph_, base)) return {};
    return stores_.stored[base] ? Footprint{{base}} : computed_[base];
  }

  Footprint sum(const Node& node) const {
    Footprint total;
    if (const auto* extents = std::get_if<op::Extents>(&node.op)) total.size += std::ssize(extents->elements);
    for (const ValueId v : node.inputs) total = total + read(v);
    return total;
  }

  bool store(ValueId v) {
    if (read(v).size == 1) return false;
    stores_.stored[view_base(graph_, stores_.stored, v)] = true;
    return true;
  }

  bool store_largest(const Node& node) {
    return !node.inputs.empty() &&
           store(*std::ranges::max_element(node.inputs, {}, [&](ValueId v) { return read(v).size; }));
  }

  void bound_reshapes(const Node& node) {
    int& count = reshapes_[node.result];
    for (const ValueId v : node.inputs) {
      if (!stores_.stored[v]) count = std::max(count, reshapes_[v]);
    }
    if (!is<op::Reshape>(node)) return;
    const auto groups = passes::reshape_groups(graph_.type(node.inputs[0]).shape, graph_.type(node.result).shape);
    if (std::ranges::none_of(groups, [](const passes::AxisGroup& group) { return group.from.size() > 1; })) return;
    if (++count >= kMaxReshapes) stores_.stored[node.result] = true;
  }

  /// Bounds what a member brings into its group's program from outside.
  void bound_sides(const Node& node) {
    if (is<op::Conv, op::Matmul>(node)) return;
    const int group = groups_.of[node.result];
    const auto is_stored = [&](ValueId v) -> bool { return stores_.stored[v]; };
    const size_t stores = stores_.direct[groups_.task(node.result)].size() +
                          std::ranges::count_if(groups_.list[group].members, is_stored);
    for (const ValueId v : node.inputs) {
      if (groups_.of[v] == group) continue;
      if (!(sides_[group] + read(v)).fits(stores)) store(v);
      sides_[group] = sides_[group] + read(v);
    }
  }

  void split_into_runs(const Node& node, const std::set<std::pair<ValueId, int>>& direct) {
    const ValueId concat = node.result;
    std::vector<Pieces>& runs = stores_.runs[concat];
    Footprint footprint;
    Expr elements;
    for (int k = 0; k < node.inputs.size(); ++k) {
      if (direct.contains({concat, k})) continue;
      const Expr count = product(graph_.type(node.inputs[k]).shape);
      footprint = footprint + read(node.inputs[k]);
      elements += count;
      if (!runs.empty() && runs.back().last == k && k - runs.back().first < kMaxInlinedPieces && footprint.fits() &&
          elements.range().hi <= kMaxRunElements) {
        ++runs.back().last;
      } else {
        runs.push_back({concat, k, k + 1});
        footprint = read(node.inputs[k]);
        elements = count;
      }
    }
  }

  const Graph& graph_;
  const Groups& groups_;
  Stores& stores_;
  std::vector<Footprint> computed_;  // by value, were it not stored
  std::vector<int> reshapes_;        // by value: the most that divide an index on its way to memory
  std::vector<Footprint> sides_;     // by group
};

}  // namespace

void bound_programs(const Graph& graph, const Groups& groups, Stores& stores) { Bounder(graph, groups, stores).run(); }

}  // namespace ingot::fusion
