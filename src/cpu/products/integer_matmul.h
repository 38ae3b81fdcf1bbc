// Matrix products of quantized values. Unlike oneDNN's, they are exact without VNNI, and a new shape compiles nothing.
#pragma once

#include <memory>

#include "cpu/kernel.h"
#include "cpu/products/weights.h"
#include "cpu/routine.h"

namespace ingot::cpu::integer_matmul {

/// Whether it is the kernel for this product, given that the weights are a constant matrix.
bool applies(const MatmulTask& task);

/// Null if the result has no elements.
std::unique_ptr<Routine> prepare(const IntegerMatmul& product, const Sizes& sizes, WeightCache& weights);

}  // namespace ingot::cpu::integer_matmul
