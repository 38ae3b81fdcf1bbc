// The activation functions that recurrent layers can name too.
#pragma once

#include <cmath>
#include <numbers>

#include "onnx/var.h"

namespace ingot::onnx {

inline Var sigmoid(Var x) { return map(Fn::Sigmoid, {x}); }
inline Var leaky(Var x, const Operand& slope) { return select(x < 0, x * slope, x); }
inline Var elu(Var x, double alpha) { return select(x < 0, (map(Fn::Exp, {x}) - 1) * alpha, x); }
inline Var hard_sigmoid(Var x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }
inline Var thresholded(Var x, double alpha) { return select(alpha < x, x, 0); }
inline Var softsign(Var x) { return x / (map(Fn::Abs, {x}) + 1); }

inline Var gelu(Var x, bool by_tanh = false) {
  const Var curve = by_tanh ? map(Fn::Tanh, {(x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)})
                            : map(Fn::Erf, {x * (1 / std::numbers::sqrt2)});
  return x * 0.5 * (curve + 1);
}

/// This form never overflows.
inline Var softplus(Var x) { return maximum(x, 0) + map(Fn::Log1p, {map(Fn::Exp, {-map(Fn::Abs, {x})})}); }

}  // namespace ingot::onnx
