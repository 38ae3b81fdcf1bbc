#include "compiler/fusion/stores.h"

#include <algorithm>
#include <set>

#include "compiler/fusion/bounds.h"
#include "compiler/fusion/views.h"
#include "graph/phases.h"
#include "passes/rewriter.h"

namespace ingot::fusion {
namespace {

using passes::is;

// Work counts simple operations for each element.
constexpr int kCostlyWork = 8, kMaxBroadcastWork = 4, kMaxSharedWork = 6, kMaxSharedLoads = 2;
constexpr size_t kMaxDirectPieces = 2;
constexpr int64_t kMostStemChannels = 4;

/// Whether so many elements are a whole number of the widest loads.
bool is_aligned(const Expr& elements, DType storage) {
  return elements.divisor() * static_cast<int64_t>(size_of(storage)) % 16 == 0;
}

int work_of(const Graph& graph, const Node& node) {
  if (is<op::Concat>(node)) return static_cast<int>(node.inputs.size()) - 1;
  if (const auto* cast = std::get_if<op::Cast>(&node.op)) {
    const DType from = graph.type(node.inputs[0]).dtype;
    return cast->to == from ? 0 : size_of(from) == 8 && is_float(cast->to) ? 4 : 1;
  }
  const auto* map = std::get_if<op::Map>(&node.op);
  if (!map || is_check(map->fn)) return 0;  // a check is not worth a kernel of its own
  if (map->fn == Fn::Div || map->fn == Fn::Rem || map->fn == Fn::Sqrt) return 4;
  return map->fn == Fn::Pow || (map->fn >= Fn::Exp && map->fn <= Fn::Sigmoid) ? kCostlyWork : 1;
}

/// Whether the value is quantized values under a scale and a zero point, which readers do better to apply themselves.
bool is_dequantized(const Graph& graph, ValueId value, int most_nodes = 3) {
  const Node& node = graph.producer(value);
  if (most_nodes == 0 || !is<op::Map, op::Cast>(node) || graph.values[value].is_quantized() || work_of(graph, node) > 1)
    return false;
  const auto is_fixed = [&](ValueId v) { return is_literal(graph, v); };
  return std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_fixed) &&
         (graph.values[node.inputs[0]].is_quantized() || is_dequantized(graph, node.inputs[0], most_nodes - 1));
}

std::vector<Expr> piece_offsets(const Graph& graph, const Node& concat) {
  const int axis = std::get<op::Concat>(concat.op).axis;
  std::vector<Expr> offsets(1);
  for (const ValueId v : concat.inputs) offsets.push_back(offsets.back() + graph.type(v).shape[axis]);
  return offsets;
}

/// What it costs to compute one element of a value from those in memory.
struct Cost {
  int work = 0, loads = 0;
};

/// How the tasks that do not have a value at hand read it.
struct Demand {
  std::set<ValueId> tasks;
  bool under_window = false, under_broadcast = false, in_epilogue = false;

  void merge(const Demand& other) {
    tasks.insert(other.tasks.begin(), other.tasks.end());
    under_window |= other.under_window;
    under_broadcast |= other.under_broadcast;
    in_epilogue |= other.in_epilogue;
  }
};

/// Decides from the outputs backwards, so that all of a value's readers are known when its turn comes.
class Chooser {
 public:
  Chooser(const Graph& graph, const Groups& groups, const AbsorbsInput& absorbs_input, bool reads_parts)
      : graph_(graph),
        groups_(groups),
        absorbs_input_(absorbs_input),
        reads_parts_(reads_parts),
        readers_(consumers(graph)),
        phases_(find_phases(graph)),
        costs_(graph.values.size()),
        demands_(graph.values.size()),
        stores_{.stored = passes::find_plain(graph), .direct = std::vector<std::vector<Pieces>>(graph.values.size())} {}

  Stores run() {
    for (const Node& node : graph_.nodes) {
      if (is<op::Constant>(node)) stores_.stored[node.result] = true;
      if (is<op::Concat>(node)) stores_.offsets[node.result] = piece_offsets(graph_, node);
      if (is<op::Conv, op::Matmul>(node)) stores_.bases[node.result] = {place_operand(node, 0), place_operand(node, 1)};
    }
    for (const Node& node : graph_.nodes) estimate(node);
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (groups_.floats(node->result)) {
        decide_floating(*node);
      } else {
        decide_member(*node);
      }
    }
    bound_programs(graph_, groups_, stores_);
    return std::move(stores_);
  }

 private:
  ValueId place_operand(const Node& node, int k) {
    const bool takes_channels = k == 0 && can_read_channels(node);
    ValueId base = operand_base(graph_, stores_.stored, node, k);
    if (!operand_view(graph_, node, k, base)) base = node.inputs[k];
    if (k == 0 && !stores_.stored[base] && (takes_channels || (reads_parts_ && is<op::Matmul>(node))))
      base = sliced_base(node, base).value_or(base);
    if (!takes_channels || !channel_range(graph_, node.inputs[0], base)) {
      movable_.erase(base);
    } else if (!stores_.stored[base]) {
      movable_.insert(base);
    }
    stores_.stored[base] = true;
    return base;
  }

  /// The kernels for depthwise windows, few channels and small volumes want their input whole.
  bool can_read_channels(const Node& node) const {
    const auto* conv = std::get_if<op::Conv>(&node.op);
    if (!reads_parts_ || !conv || conv->axes.empty() || !graph_.made_by<op::Constant>(node.inputs[1])) return false;
    const Value& x = graph_.values[node.inputs[0]];
    return x.type->shape[1] != conv->groups && x.type->shape[1].range().lo > kMostStemChannels &&
           is_aligned(x.type->shape[1], x.storage) && !absorbs_input_(node);
  }

  /// What `slice` is cut from, if that is stored anyway and the product can read its operand there.
  std::optional<ValueId> sliced_base(const Node& product, ValueId slice) const {
    if (!graph_.made_by<op::Slice>(slice)) return std::nullopt;
    const ValueId near = graph_.producer(slice).inputs[0], far = view_base(graph_, stores_.stored, near);
    if (groups_.floats(far) && !stores_.stored[far]) return std::nullopt;
    for (const ValueId whole : {far, near}) {
      const auto view = operand_view(graph_, product, 0, whole);
      if (!view || (whole != far && groups_.floats(whole))) continue;
      const bool is_conv = is<op::Conv>(product);
      const Expr& pitch = is_conv ? view->strides.back() : view->strides[0];
      const DType storage = graph_.values[whole].storage;
      if ((is_conv || (view->shape.size() == 2 && view->strides[1] == 1 && pitch.range().lo > 0)) &&
          is_aligned(view->start, storage) && is_aligned(pitch, storage)) {
        return whole;
      }
    }
    return std::nullopt;
  }

  void estimate(const Node& node) {
    constexpr int kCeiling = 1 << 10;
    Cost& cost = costs_[node.result];
    cost.work = work_of(graph_, node);
    // A Gather's indices get a table of their own where they are costly.
    for (const ValueId v : std::span(node.inputs).first(is<op::Gather>(node) ? 1 : node.inputs.size())) {
      const Cost part = stores_.stored[v] || !groups_.floats(v) ? Cost{0, 1} : costs_[v];
      cost.work = std::min(cost.work + part.work, kCeiling);
      // A broadcast operand stays in the cache, and a Concat reads one operand for each element.
      if (is<op::Broadcast>(node) || is_literal(graph_, v)) continue;
      cost.loads =
          std::min(is<op::Concat>(node) ? std::max(cost.loads, part.loads) : cost.loads + part.loads, kCeiling);
    }
  }

  void pass_on(const Node& node, ValueId operand, Demand demand) {
    const auto count = [&](ValueId v) { return product(graph_.type(v).shape).range().hi; };
    demand.under_window |= is<op::Window>(node);
    demand.under_broadcast |= is<op::Broadcast, op::Gather>(node) && count(node.result) > count(operand);
    demands_[operand].merge(demand);
  }

  bool is_read_outside(ValueId member) const {
    return std::ranges::any_of(readers_[member], [&](int n) {
      return !groups_.together(graph_.nodes[n].result, member) && !is<op::Concat>(graph_.nodes[n]);
    });
  }

  /// Whether readers outside do better to redo this member from one that is in memory anyway, as with x * x.
  bool is_cheap_to_redo(const Node& node) const {
    if (!is<op::Map, op::Cast>(node) || work_of(graph_, node) > 1 || demands_[node.result].under_window) return false;
    return std::ranges::all_of(node.inputs, [&](ValueId v) {
      if (!groups_.together(v, node.result)) return is_literal(graph_, v);
      return stores_.stored[v] || is_read_outside(v);
    });
  }

  ValueId outermost(ValueId concat) const {
    while (stores_.homes.contains(concat)) concat = stores_.homes.at(concat).concat;
    return concat;
  }

  /// Whether the piece is an aligned range of the channels of each pixel, in the buffer that holds it in the end.
  bool is_channel_range(const Pieces& piece) const {
    const Value& concat = graph_.values[piece.concat];
    const std::vector<Expr>& offsets = stores_.offsets.at(piece.concat);
    const auto home = stores_.homes.find(piece.concat);
    return graph_.made_by<op::Concat>(piece.concat)->axis == 1 &&
           *concat.layout == channels_last(concat.type->rank()) && is_aligned(offsets[piece.first], concat.storage) &&
           is_aligned(offsets.back(), concat.storage) &&
           (home == stores_.homes.end() || is_channel_range(home->second));
  }

  /// Whether `value` is this piece, and its readers can find it there.
  bool can_live_in(ValueId value, const Pieces& piece) const {
    if (graph_.producer(piece.concat).inputs[piece.first] != value ||
        graph_.values[value].storage != graph_.values[piece.concat].storage) {
      return false;
    }
    if (movable_.contains(value)) return is_channel_range(piece);
    const std::set<ValueId>& writers = writers_.at(outermost(piece.concat));
    return reads_parts_ ||
           std::ranges::none_of(demands_[value].tasks, [&](ValueId task) { return writers.contains(task); });
  }

  /// Lets a value that its task also stores in a Concat's buffer lie there alone.
  void seek_home(ValueId value) {
    std::vector<Pieces>& direct = stores_.direct[groups_.task(value)];
    const auto home = std::ranges::find_if(direct, [&](const Pieces& piece) { return can_live_in(value, piece); });
    if (home == direct.end()) return;
    stores_.homes[value] = *home;
    direct.erase(home);
  }

  void decide_member(const Node& node) {
    const ValueId result = node.result, root = groups_.task(result);
    if (!stores_.stored[result] && !demands_[result].tasks.empty()) {
      if (is_view(graph_, result) || is_cheap_to_redo(node) || is_dequantized(graph_, result)) {
        for (const ValueId v : node.inputs) pass_on(node, v, demands_[result]);
      } else {
        stores_.stored[result] = true;
        seek_home(result);
      }
    }
    if (movable_.contains(result)) seek_home(result);
    if (is<op::Conv, op::Matmul>(node)) return;
    for (const ValueId v : node.inputs) {
      if (groups_.together(v, result)) continue;
      pass_on(node, v, {.tasks = {root}, .in_epilogue = is<op::Conv, op::Matmul>(graph_.producer(root))});
    }
  }

  bool can_store_directly(ValueId piece) const {
    const bool has_task = !groups_.floats(piece) ||
                          (stores_.stored[piece] && !is<op::Input, op::Constant, op::Concat>(graph_.producer(piece)));
    return has_task && stores_.direct[groups_.task(piece)].size() < kMaxDirectPieces;
  }

  bool is_worth_storing(const Node& node) const {
    if (is<op::Concat>(node)) {
      const auto needs_no_copy = [&](ValueId v) {
        return !stores_.stored[v] && (can_store_directly(v) || graph_.made_by<op::Concat>(v));
      };
      if (node.inputs.size() > kMaxInlinedPieces || std::ranges::all_of(node.inputs, needs_no_copy)) return true;
    }
    // For movement, the decision passes to the operand.
    if (work_of(graph_, node) == 0 || is_dequantized(graph_, node.result)) return false;
    const Cost cost = costs_[node.result];
    const Demand& demand = demands_[node.result];
    return demand.under_window || (demand.under_broadcast && cost.work > kMaxBroadcastWork) ||
           (demand.in_epilogue && cost.work >= kCostlyWork) ||
           (demand.tasks.size() > 1 && (cost.work > kMaxSharedWork || cost.loads > kMaxSharedLoads));
  }

  /// Stores a floating piece in its Concat if it should be stored at all. Otherwise the Concat's task reads it.
  void answer_offer(const Node& node, const Pieces& piece) {
    const ValueId result = node.result;
    const bool fits = (!stores_.stored[result] || movable_.contains(result)) && can_live_in(result, piece);
    const bool has_other_readers = !demands_[result].tasks.empty();
    demands_[result].tasks.insert(piece.concat);
    if (!fits || !(is<op::Concat>(node) || (has_other_readers && is_worth_storing(node)))) return;
    stores_.stored[result] = true;
    stores_.homes[result] = piece;
    writers_[outermost(result)].insert(result);
  }

  void place_pieces(const Node& node) {
    const ValueId concat = node.result;
    std::set<ValueId>& writers = writers_[outermost(concat)];
    writers.insert(concat);
    for (int k = 0; k < node.inputs.size(); ++k) {
      const ValueId v = node.inputs[k];
      const Pieces piece{concat, k, k + 1};
      // An earlier segment does not know the Concat's strides, and a standalone task stores only its own result.
      if (phases_[v].segment != phases_[concat].segment || is_standalone(graph_.producer(v).op)) {
        demands_[v].tasks.insert(concat);
      } else if (can_store_directly(v)) {
        stores_.direct[groups_.task(v)].push_back(piece);
        writers.insert(groups_.task(v));
      } else if (!groups_.floats(v) || !offers_.try_emplace(v, piece).second) {
        demands_[v].tasks.insert(concat);
      }
    }
  }

  /// A back end may fold the tasks that make a convolution's input into its loads. That needs every piece to come from
  /// a task that does nothing else.
  bool is_left_to_convolution(ValueId concat) const {
    if (readers_[concat].size() != 1 || graph_.producer(concat).inputs.size() > kMaxInlinedPieces) return false;
    const Node& reader = graph_.nodes[readers_[concat][0]];
    return absorbs_input_ && is<op::Conv>(reader) && !stores_.homes.contains(concat) &&
           graph_.made_by<op::Constant>(stores_.bases.at(reader.result)[1]) && absorbs_input_(reader);
  }

  void decide_floating(const Node& node) {
    const ValueId result = node.result;
    if (const auto offer = offers_.find(result); offer != offers_.end()) answer_offer(node, offer->second);
    if (movable_.contains(result) && !stores_.homes.contains(result)) seek_home(result);
    if (!stores_.stored[result] && demands_[result].tasks.empty()) return;
    if (!stores_.stored[result]) stores_.stored[result] = is_worth_storing(node);
    const bool stored = stores_.stored[result];
    if (stored && is<op::Concat>(node) && !is_left_to_convolution(result)) return place_pieces(node);
    for (const ValueId v : node.inputs) pass_on(node, v, stored ? Demand{.tasks = {result}} : demands_[result]);
  }

  const Graph& graph_;
  const Groups& groups_;
  const AbsorbsInput& absorbs_input_;
  const bool reads_parts_;
  std::vector<std::vector<int>> readers_;
  std::vector<Phase> phases_;
  std::vector<Cost> costs_;
  std::vector<Demand> demands_;
  std::set<ValueId> movable_;                     // stored for convolutions that could find it among other channels
  std::map<ValueId, Pieces> offers_;              // a place in a Concat's buffer, for a floating value
  std::map<ValueId, std::set<ValueId>> writers_;  // the tasks that may write each Concat's buffer
  Stores stores_;
};

}  // namespace

Stores choose_stores(const Graph& graph, const Groups& groups, const AbsorbsInput& absorbs_input, bool reads_parts) {
  return Chooser(graph, groups, absorbs_input, reads_parts).run();
}

}  // namespace ingot::fusion
