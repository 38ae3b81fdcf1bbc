// Derives lazy tensors. Small results are computed at once, unless they are made of quantized values.
//
// Recipes are kept in a normal form. Transpositions sink to the stored elements, and reshapes vanish there. Both, and
// further factors, move onto a Dequantized step's operands, so that a product can still find the quantized values.
#pragma once

#include "base/lazy/tensor.h"

namespace ingot::lazy {

/// Whether it has so many elements that a second copy matters.
inline bool is_large(const LazyTensor& x) { return x.count() >= 1 << 16; }

/// Whether it is Dequantized from codes of up to 8 bits, or Joined of such.
bool has_codes(const LazyTensor& x);
/// Whether it is Converted to a floating type that holds every value of the operand's.
bool is_widened(const LazyTensor& x);

/// The same bits as elements of another type of that size.
LazyTensor viewed_as(const LazyTensor& x, DType dtype);
LazyTensor reshaped(const LazyTensor& x, const Dims& dims);
LazyTensor transposed(const LazyTensor& x, const std::vector<int>& order);
LazyTensor converted(const LazyTensor& x, DType to);
/// As F32, without the rounding to 16 bits that ends its recipe, if one does.
LazyTensor unrounded(const LazyTensor& x);
LazyTensor joined(std::vector<LazyTensor> parts, int axis);
/// The floating `x` times one factor for each block. Each extent of `factors` divides that of `x`.
LazyTensor scaled(const LazyTensor& x, const LazyTensor& factors);
/// The result's type is the step's rounding.
LazyTensor dequantized(Dequantized step, std::vector<LazyTensor> operands);
LazyTensor quantized(Quantized step, std::vector<LazyTensor> operands);
/// As Nibbles describes.
LazyTensor nibbles(const LazyTensor& codes);

/// The same elements as one Dequantized step, if they are made of codes or of narrower numbers.
std::optional<LazyTensor> as_dequantized(const LazyTensor& x);

}  // namespace ingot::lazy
