#pragma once

#include <array>

#include "plan/plan.h"

namespace ingot {

/// The largest sizes to tune at: `max`, but for open sizes a multiple of `opt` that gives a GPU ample work.
Sizes choose_top(const Plan& plan);

/// The sizes to tune at: `opt`, the top, `min`, and up to three between, which bring neighbours within about four
/// times of each other in input elements. Each meets the guards. Throws if `opt` does not.
std::vector<Sizes> choose_tuning_points(const Plan& plan);

/// Adds the sizes, or some near them that meet the guards, unless they are there.
void add_tuning_point(const Plan& plan, const Sizes& wanted, std::vector<Sizes>& tuning_points);

/// Sizes between two tuning points, where only those tuning points' kernels are timed, so that nothing more is
/// compiled.
struct Midpoint {
  Sizes sizes;
  std::array<size_t, 2> neighbours;  // positions among the tuning points
};

/// One for each two neighbours that are more than a factor of two apart in input elements.
std::vector<Midpoint> choose_midpoints(const Plan& plan, const std::vector<Sizes>& tuning_points);

}  // namespace ingot
