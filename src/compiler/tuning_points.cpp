#include "compiler/tuning_points.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"

namespace ingot {
namespace {

constexpr double kMaxRatio = 4;
constexpr int kMaxBetween = 3;

const ShapeGuard* broken_guard(const Plan& plan, const Sizes& sizes) {
  const auto found =
      std::ranges::find_if(plan.guards, [&](const ShapeGuard& g) { return g.nonnegative.evaluate(sizes) < 0; });
  return found == plan.guards.end() ? nullptr : &*found;
}

double input_elements(const Plan& plan, const Sizes& sizes) {
  double total = 0;
  for (const PlanPort& port : plan.inputs) total += static_cast<double>(product(port.shape).evaluate(sizes));
  return std::max(total, 1.0);
}

/// Where one size is the sum of others, as a mask's length is that of a cache and the new tokens, it follows them.
std::optional<Sizes> with_sum_mended(const Plan& plan, Sizes sizes) {
  const ShapeGuard* guard = broken_guard(plan, sizes);
  if (guard == nullptr) return sizes;
  const std::vector<Symbol> terms = guard->nonnegative.symbols();
  const auto opt_of = [&](const Symbol& size) { return plan.opt[size.id]; };
  const auto is_open = [&](const Symbol& size) { return plan.open.contains(size.id); };
  if (terms.size() < 2 || std::ranges::none_of(terms, is_open)) return std::nullopt;
  for (const Symbol& size : terms) {
    const int64_t step = guard->nonnegative.stride(size).value_or(0).constant().value_or(0);
    if (opt_of(size) < opt_of(std::ranges::max(terms, {}, opt_of)) || std::abs(step) != 1) continue;
    Sizes mended = sizes;
    int64_t& sum = mended[size.id] -= step * guard->nonnegative.evaluate(sizes);
    if (sum >= plan.min[size.id] && sum <= plan.max[size.id] && !broken_guard(plan, mended)) return mended;
  }
  return std::nullopt;
}

/// Guards mostly ask for multiples of a power of two. Steps of those from `opt`, which meets them, keep that.
std::optional<Sizes> nearest_allowed(const Plan& plan, const Sizes& wanted) {
  if (std::optional<Sizes> mended = with_sum_mended(plan, wanted)) return mended;
  for (int64_t step = 1; step <= 256; step *= 2) {
    Sizes sizes = plan.opt;
    for (size_t k = 0; k < sizes.size(); ++k) sizes[k] += (wanted[k] - plan.opt[k]) / step * step;
    if (!broken_guard(plan, sizes)) return sizes;
  }
  return std::nullopt;
}

/// The way from some sizes to `end`, in equal geometric steps.
struct Line {
  Sizes end;
  double ratio = 1;
  int steps = 1;

  double step_ratio() const { return std::pow(ratio, 1.0 / steps); }

  Sizes point(Sizes sizes, int step) const {
    for (size_t k = 0; k < sizes.size(); ++k) {
      const auto from = static_cast<double>(std::max<int64_t>(sizes[k], 1)), to = static_cast<double>(end[k]);
      sizes[k] = std::llround(from * std::pow(to / from, static_cast<double>(step) / steps));
    }
    return sizes;
  }
};

}  // namespace

// All open sizes grow by one factor, which keeps the guards that relate them.
Sizes choose_top(const Plan& plan) {
  constexpr double kMostGrowth = 64, kSmallBytes = 8 << 20, kMostBytes = 256 << 20;
  constexpr int64_t kMostFactor = 1 << 12;
  const auto scaled = [&](int64_t factor) {
    Sizes sizes = plan.max;
    for (const auto& [id, bound] : plan.open)
      sizes[id] = std::min(std::max<int64_t>(plan.opt[id], 1) * factor, sizes[id]);
    return sizes;
  };
  std::vector<Expr> growing;
  for (const Buffer& buffer : plan.buffers) {
    if (plan.is_open(buffer.bytes)) growing.push_back(buffer.bytes);
  }
  const auto is_moderate = [&](const Sizes& sizes) {
    double largest = 0;
    for (const Expr& bytes : growing) largest = std::max(largest, static_cast<double>(bytes.evaluate(sizes)));
    const double growth = input_elements(plan, sizes) / input_elements(plan, scaled(1));
    return largest <= (growth <= kMostGrowth ? kMostBytes : kSmallBytes);
  };
  int64_t factor = 1;
  while (factor < kMostFactor && is_moderate(scaled(2 * factor))) factor *= 2;
  return scaled(factor);
}

void add_tuning_point(const Plan& plan, const Sizes& wanted, std::vector<Sizes>& tuning_points) {
  const auto sizes = nearest_allowed(plan, wanted);
  if (sizes && std::ranges::find(tuning_points, *sizes) == tuning_points.end()) tuning_points.push_back(*sizes);
}

std::vector<Sizes> choose_tuning_points(const Plan& plan) {
  if (const ShapeGuard* guard = broken_guard(plan, plan.opt)) {
    fail("expected a shape to tune for that the model takes, but: {}", guard->reason);
  }
  // Nothing can be timed on an empty input.
  Sizes smallest = plan.min;
  for (size_t k = 0; k < smallest.size(); ++k) smallest[k] = std::min(std::max<int64_t>(smallest[k], 1), plan.max[k]);
  const double typical = input_elements(plan, plan.opt);
  const Sizes top = choose_top(plan);
  std::array segments{Line{top, input_elements(plan, top) / typical},
                      Line{smallest, typical / input_elements(plan, smallest)}};
  for (int added = 0; added < kMaxBetween; ++added) {
    Line& widest = *std::ranges::max_element(segments, {}, &Line::step_ratio);
    if (widest.step_ratio() > kMaxRatio) ++widest.steps;
  }

  std::vector<Sizes> tuning_points{plan.opt};
  const auto add = [&](const Sizes& wanted) { add_tuning_point(plan, wanted, tuning_points); };
  for (const Line& line : segments) add(line.end);
  for (const Line& line : segments) {
    for (int step = 1; step < line.steps; ++step) add(line.point(plan.opt, step));
  }
  return tuning_points;
}

std::vector<Midpoint> choose_midpoints(const Plan& plan, const std::vector<Sizes>& tuning_points) {
  std::multimap<double, size_t> by_size;
  for (size_t k = 0; k < tuning_points.size(); ++k) by_size.emplace(input_elements(plan, tuning_points[k]), k);
  std::vector<Midpoint> midpoints;
  for (auto low = by_size.begin(), high = std::next(low); high != by_size.end(); low = high++) {
    if (high->first <= 2 * low->first) continue;
    const auto sizes = nearest_allowed(
        plan, Line{.end = tuning_points[high->second], .steps = 2}.point(tuning_points[low->second], 1));
    if (sizes && std::ranges::count(tuning_points, *sizes) == 0)
      midpoints.push_back({*sizes, {low->second, high->second}});
  }
  return midpoints;
}

}  // namespace ingot
