#include "onnx/open_sizes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

namespace ingot::onnx {
namespace {

using ExprSet = std::set<Expr, ExprLess>;

constexpr int64_t kLongestOpen = 1 << 30;

Symbol symbol_at(size_t id) { return {Symbol::Kind::Size, static_cast<int>(id)}; }

bool is_batch(const OpenSize& size) {
  return std::ranges::any_of(size.axes, [](const auto& axis) { return axis.second == 0; });
}

Sizes at_hints(const std::vector<OpenSize>& sizes, const Graph& survey) {
  Sizes point;
  for (const SizeInfo& size : survey.sizes) point.push_back(size.opt);
  std::ranges::transform(sizes, point.begin(), &OpenSize::hint);
  return point;
}

/// The extents that convolutions and pools slide over, of those that follow from the inputs' shapes.
ExprSet slid_extents(const Graph& graph) {
  ExprSet extents;
  for (const Node& node : graph.nodes) {
    if (!std::holds_alternative<op::Conv>(node.op) && !std::holds_alternative<op::Window>(node.op)) continue;
    for (const Expr& extent : graph.type(node.result).shape) {
      if (!extent.is_constant() && !is_data_dependent(graph, extent)) extents.insert(extent);
    }
  }
  return extents;
}

/// The last value from `good` towards `bad` that passes the test, if it passes one run of them.
template <class Test>
int64_t last_passing(int64_t good, int64_t bad, const Test& passes) {
  while (std::abs(bad - good) > 1) {
    const int64_t middle = good + (bad - good) / 2;
    (passes(middle) ? good : bad) = middle;
  }
  return good;
}

/// Moves one open size by as little as makes the guard hold, and breaks no other.
void mend_guard(const Expr& broken, const std::vector<Expr>& guards, size_t open_count, Sizes& point) {
  constexpr int64_t kFarthest = 1 << 14;
  const auto holds = [&](const Expr& guard) { return guard.evaluate(point) >= 0; };
  std::vector<Expr> kept;
  std::ranges::copy_if(guards, std::back_inserter(kept), holds);
  const std::vector<Symbol> symbols = broken.symbols();
  for (int64_t distance = 1; distance <= kFarthest; ++distance) {
    for (const int64_t step : {distance, -distance}) {
      for (const Symbol& size : symbols) {
        if (size.id >= open_count) continue;
        point[size.id] += step;
        if (point[size.id] > 0 && holds(broken) && std::ranges::all_of(kept, holds)) return;
        point[size.id] -= step;
      }
    }
  }
}

/// The quantities that must stay small for a plan to keep its fast kernels, each with its limit.
std::map<Expr, int64_t, ExprLess> find_ceilings(const Graph& survey, const Sizes& hints) {
  constexpr int64_t kNarrowIndices = INT32_MAX - (1 << 20), kMostRows = 1 << 29, kFusedSoftmax = 1 << 15;
  constexpr int64_t kLeastHeadroom = 1024;  // large tensors give up 32-bit indices for it
  std::map<Expr, int64_t, ExprLess> ceilings;
  const auto add = [&](const Expr& quantity, int64_t limit) {
    if (quantity.is_constant() || is_data_dependent(survey, quantity) || quantity.evaluate(hints) > limit) return;
    int64_t& known = ceilings.try_emplace(quantity, limit).first->second;
    known = std::min(known, limit);
  };
  for (const Node& node : survey.nodes) {
    const Type& type = survey.type(node.result);
    const std::span shape = type.shape;
    // Attention's scores are long on their last two axes, and are not stored.
    const bool is_scores =
        shape.size() > 3 && !shape.back().is_constant() &&
        std::ranges::any_of(shape.end()[-2].symbols(), [&](auto& s) { return shape.back().uses(s); });
    if (!is_scores) {
      const Expr count = product(shape);
      add(count, std::max(kNarrowIndices, std::min(count.evaluate(hints), kNarrowIndices * 64) * kLeastHeadroom));
    }
    if (std::holds_alternative<op::Matmul>(node.op)) add(product(shape.first(shape.size() - 1)), kMostRows);
    if (std::holds_alternative<op::Conv>(node.op)) {
      for (const Shape* side : {&type.shape, &survey.type(node.inputs[0]).shape})
        add(side->front() * product(std::span(*side).subspan(2)), kMostRows);
    }
    const auto* reduce = std::get_if<op::Reduce>(&node.op);
    if (reduce && reduce->combine == Fn::Max && reduce->axes == std::vector{type.rank() - 1})
      add(survey.type(node.inputs[0]).shape.back(), kFusedSoftmax);
  }
  // A plugin is told the largest shapes, and may set memory aside for them.
  constexpr int64_t kPluginHeadroom = 64;
  for (const Node& node : survey.nodes) {
    if (!std::holds_alternative<op::Custom>(node.op)) continue;
    for (const ValueId v : node.inputs) {
      const Expr count = product(survey.type(v).shape);
      add(count, std::max<int64_t>(count.evaluate(hints), 1) * kPluginHeadroom);
    }
  }
  return ceilings;
}

/// Whether the size is the length of a cache, which starts empty: its inputs are only ever joined to something.
bool is_cache_length(const OpenSize& size, const Graph& survey, const std::vector<std::vector<int>>& readers) {
  return std::ranges::all_of(size.axes, [&](const auto& place) {
    return std::ranges::all_of(readers[survey.inputs[place.first].value], [&](int reader) {
      const auto* concat = std::get_if<op::Concat>(&survey.nodes[reader].op);
      return concat && concat->axis == place.second;
    });
  });
}

}  // namespace

int64_t usual_extent(const Declaration& input, size_t axis) {
  constexpr std::array<int64_t, 3> kLengths = {128, 256, 64};  // of a sequence, an image and a volume
  if (!input.shape || input.shape->size() == 1) return kLengths[0];
  if (axis == 0) return 1;
  const auto open = std::count_if(input.shape->begin() + 1, input.shape->end(), [](auto& e) { return !e.value; });
  return kLengths.at(std::min<size_t>(open, kLengths.size()) - 1);
}

std::vector<OpenSize> list_open_sizes(const std::vector<Declaration>& inputs, const Profile& profile,
                                      const Shapes& hints) {
  constexpr int64_t kLeastSurveyed = 1 << 20;
  std::vector<OpenSize> sizes;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Declaration& input = inputs[k];
    const ShapeRange* range = profile.contains(input.name) ? &profile.at(input.name) : nullptr;
    const size_t rank = input.shape ? input.shape->size() : range ? range->max.size() : 0;
    for (size_t axis = 0; axis < rank; ++axis) {
      const Declaration::Extent extent = input.shape ? (*input.shape)[axis] : Declaration::Extent{};
      if (extent.value || (range && (axis >= range->max.size() || range->max[axis] != Range::kUnbounded))) continue;
      const bool is_given = hints.contains(input.name) && axis < hints.at(input.name).size();
      const int64_t hint = is_given ? hints.at(input.name)[axis] : usual_extent(input, axis);
      // Some files give one name to extents that differ.
      auto size = std::ranges::find_if(
          sizes, [&](const OpenSize& other) { return other.name == extent.name && (!is_given || other.hint == hint); });
      if (size == sizes.end()) {
        const std::string name = extent.name.empty() ? fmt::format("{}[{}]", input.name, axis) : extent.name;
        size = sizes.insert(size, {.name = name, .hint = hint});
      }
      size->axes.emplace_back(k, axis);
      size->hint = std::min(size->hint, hint);
      size->range = {std::min<int64_t>(size->hint, 1), std::max(kLeastSurveyed, 2 * hint)};
    }
  }
  return sizes;
}

bool join_equal_sizes(std::vector<OpenSize>& sizes, const Graph& survey) {
  ExprSet guards;
  for (const ShapeGuard& guard : survey.guards) guards.insert(guard.nonnegative);
  std::vector<size_t> leaders(sizes.size());
  std::ranges::generate(leaders, [next = size_t{0}]() mutable { return next++; });
  for (const Expr& guard : guards) {
    const std::vector<Symbol> pair = guard.symbols();
    if (pair.size() != 2 || std::max(pair[0].id, pair[1].id) >= sizes.size()) continue;
    if (guard != Expr(pair[0]) - Expr(pair[1]) || !guards.contains(-guard)) continue;
    const auto [first, second] = std::minmax({leaders[pair[0].id], leaders[pair[1].id]});
    if (sizes[first].hint == sizes[second].hint) std::ranges::replace(leaders, second, first);
  }
  for (size_t k = 0; k < sizes.size(); ++k) {
    if (leaders[k] != k)
      std::ranges::move(std::exchange(sizes[k].axes, {}), std::back_inserter(sizes[leaders[k]].axes));
  }
  return std::erase_if(sizes, [](const OpenSize& size) { return size.axes.empty(); }) > 0;
}

void settle_hints(std::vector<OpenSize>& sizes, const Graph& survey) {
  constexpr int64_t kShortestImage = 4, kShortestSignal = 64, kLongestHint = 1 << 16;
  Sizes point = at_hints(sizes, survey);
  const int64_t shortest = std::ranges::count(sizes, false, is_batch) == 1 ? kShortestSignal : kShortestImage;
  for (const Expr& extent : slid_extents(survey)) {
    for (size_t k = 0; k < sizes.size(); ++k) {
      if (is_batch(sizes[k]) || !extent.uses(symbol_at(k))) continue;
      Sizes longer = point;
      while (extent.evaluate(longer) < shortest && longer[k] < kLongestHint) longer[k] *= 2;
      if (extent.evaluate(longer) >= shortest) point = longer;
    }
  }

  std::vector<Expr> guards;
  for (const ShapeGuard& guard : survey.guards) {
    if (!is_data_dependent(survey, guard.nonnegative)) guards.push_back(guard.nonnegative);
  }
  for (const Expr& guard : guards) {
    if (guard.evaluate(point) < 0) mend_guard(guard, guards, sizes.size(), point);
  }
  for (size_t k = 0; k < sizes.size(); ++k) sizes[k].hint = point[k];
}

void assume_ranges(std::vector<OpenSize>& sizes, const Graph& survey) {
  const Sizes hints = at_hints(sizes, survey);
  const ExprSet slid = slid_extents(survey);
  const std::vector<std::vector<int>> readers = consumers(survey);
  const auto with = [](Sizes point, size_t k, int64_t value) { return point[k] = value, point; };
  for (size_t k = 0; k < sizes.size(); ++k) {
    const auto leaves_something = [&](int64_t value) {
      const Sizes point = with(hints, k, value);
      return std::ranges::all_of(slid, [&](const Expr& e) { return e.evaluate(point) > 0 || e.evaluate(hints) <= 0; });
    };
    sizes[k].range.lo = is_cache_length(sizes[k], survey, readers) ? 0 : last_passing(hints[k], 0, leaves_something);
  }

  // The sizes double in turn, a batch twice as often, until each meets a ceiling or a guard of its own.
  const auto ceilings = find_ceilings(survey, hints);
  std::multimap<int, Expr> own_guards;
  for (const ShapeGuard& guard : survey.guards) {
    if (const auto symbols = guard.nonnegative.symbols(); symbols.size() == 1)
      own_guards.emplace(symbols[0].id, guard.nonnegative);
  }
  Sizes most = hints;
  std::vector<bool> is_done(sizes.size());
  const auto grow = [&](size_t k) {
    const auto is_allowed = [&](int64_t value) {
      const auto [first, last] = own_guards.equal_range(static_cast<int>(k));
      return std::all_of(first, last, [&](auto& guard) { return guard.second.evaluate(with(most, k, value)) >= 0; });
    };
    int64_t next = std::max<int64_t>(2 * most[k], 1);
    if (!is_allowed(next)) next = last_passing(most[k], next, is_allowed);
    const Sizes point = with(most, k, next);
    const auto is_low = [&](const auto& ceiling) { return ceiling.first.evaluate(point) <= ceiling.second; };
    is_done[k] = next == most[k] || next > kLongestOpen || !std::ranges::all_of(ceilings, is_low);
    if (!is_done[k]) most = point;
  };
  while (std::ranges::count(is_done, false) > 0) {
    for (size_t k = 0; k < sizes.size(); ++k) {
      for (int turn = is_batch(sizes[k]) ? 2 : 1; turn > 0 && !is_done[k]; --turn) grow(k);
    }
  }
  for (size_t k = 0; k < sizes.size(); ++k) sizes[k].range.hi = most[k];
}

}  // namespace ingot::onnx
