#pragma once

#include "compiler/backend.h"

namespace ingot::fusion {

/// Joins a pointwise task to the one before, or to its producer a few before, where they walk the same extents: the
/// index and weight tables of a resize, or an output and its narrow copy. What only passed from one to the next is no
/// longer stored. A task that the back end may absorb into a convolution stays beside it.
void join_siblings(Schedule& schedule, const Backend* backend);

}  // namespace ingot::fusion
