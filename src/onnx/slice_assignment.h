// An assignment to a slice, as PyTorch's tracing exporter spells it: a ScatterND with an index for every element.
#pragma once

#include "onnx/var.h"

namespace ingot::onnx {

/// The data with the updates in their place, as pointwise work. Set if the indices are a grid of evenly spaced
/// positions that provably lie inside the data. The updates have the shape that ScatterND asks for.
std::optional<Var> assign_slice(Var data, Var indices, Var updates);

}  // namespace ingot::onnx
