// Pointwise work that reads its own row of a norm or softmax at other columns, as a rotary embedding does.
#pragma once

#include "compiler/backend.h"

namespace ingot::cuda {

/// Joins such a task to the one before it, if nothing else reads that one's result. Each element that it needs is
/// computed where it is read.
void join_row_readers(Schedule& schedule);

}  // namespace ingot::cuda
