// What the standard's attention operators share with ONNX Runtime's.
#pragma once

#include "onnx/var.h"

namespace ingot::onnx {

/// From [batch, tokens, heads * features] to [batch, heads, tokens, features].
inline Var to_heads(Var x, const Expr& heads) {
  return move_axis(regroup(x, 2, 1, {heads, x.extent(2) / heads}), 2, 1);
}

/// The reverse.
inline Var from_heads(Var x) { return regroup(move_axis(x, 1, 2), 2, 2, {x.extent(1) * x.extent(3)}); }

}  // namespace ingot::onnx
