#pragma once

#include "onnx/var.h"

namespace ingot::onnx {

/// Transforms [..., samples, 1 or 2] to [..., bins, 2], for a period of `length`, which is no less than the samples.
Var fourier_transform(Var x, const Expr& length, const Expr& bins, bool inverse);

}  // namespace ingot::onnx
