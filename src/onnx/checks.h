// Conditions on the data that the standard requires. The device tests them as it works, and the run then fails with an
// error that names the node.
#pragma once

#include "onnx/var.h"

namespace ingot::onnx {

/// The indices as int64, which must lie in -extent ... extent - 1.
Var checked_indices(Var indices, const Expr& extent);
/// The same, with the negative ones counted from the end.
Var wrap_indices(Var indices, const Expr& extent);
/// The indices as int64, which must lie in 0 ... extent - 1.
Var checked_positions(Var indices, const Expr& extent);
/// Zeros, for the positions that each row of a cache lacks. Any other number rebuilds the engine, so as not to append.
Var checked_append(Var lacking);
/// The integers as int32, which must hold them.
Var checked_int32(Var integers);

}  // namespace ingot::onnx
