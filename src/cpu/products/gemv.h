// Products of one or two rows, as in decoding. Codes and 16-bit floats go from memory straight into registers.
#pragma once

#include "cpu/products/weight_tiles.h"

namespace ingot::cpu {

/// Whether `gemv` takes these weights.
bool suits_gemv(const WeightLines& weights, int64_t depth);

/// As `multiply_lines`, for lines of either direction. `space` has room for the product's left rows.
void gemv(const PanelProduct& product, const WeightLines& weights, int64_t first_column, int64_t columns, float* space);

}  // namespace ingot::cpu
