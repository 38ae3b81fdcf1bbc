// What the standard's norms share with ONNX Runtime's.
#pragma once

#include "onnx/var.h"

namespace ingot::onnx {

struct Standardized {
  Var value, mean, inverse_deviation;
};

/// A variance is taken about the mean, since the difference of two moments cancels.
Standardized standardize(Var x, const std::vector<int>& axes, double epsilon);
/// As an RMS norm does it, about a mean of zero.
Standardized standardize_about_zero(Var x, const std::vector<int>& axes, double epsilon);

}  // namespace ingot::onnx
