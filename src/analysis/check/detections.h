// Outputs whose rows a sort or an NMS has put in order. Rounding can swap near ties, and choose among those at the end.
#pragma once

#include "ingot/ports.h"
#include "onnx/syntax.h"

namespace ingot::checking {

/// Whether the model's data decides an order.
bool ranks_rows(const onnx::ModelDef& model);

/// Each output's error as in `error_of`. Outputs that are off and have the same rows are also compared as one set of
/// rows: by the error of the rows that have a match, or the share that have none if that is larger.
std::map<std::string, double> errors_as_sets(const Tensors& found, const Tensors& expected, double tolerance);

}  // namespace ingot::checking
