#pragma once

#include "compiler/backend.h"

namespace ingot::cpu {

/// An epilogue in three parts, which run in this order around the product.
struct SplitEpilogue {
  std::vector<loops::Program> channel_terms;  // each makes a vector that the finish reads
  loops::Program finish;                      // as much as `match_finish` takes, without a gate
  std::optional<loops::Program> rest;
};

/// `may_scale` is as for `match_finish`. Without `may_finish`, the finish only stores the sums.
SplitEpilogue split_epilogue(const loops::Program& epilogue, Schedule& schedule, bool may_finish, bool may_scale);

}  // namespace ingot::cpu
