// The fp32 loops, in the widest vectors that the processor has. Each look-up gives null if there is no such loop.
#pragma once

#include "cpu/tiles/elementwise.h"

namespace ingot::cpu {

Loop float_loop(Fn fn);
/// Its second operand is one number, which spares the cache a tile of copies.
Loop float_loop_with_number(Fn fn);

/// Between fp32 and a 16-bit float, either way.
Loop narrow_float_loop(DType from, DType to);

/// Combines each of `rows` dense rows of `length` floats into one.
using RowReduction = void (*)(void* out, const void* in, size_t rows, size_t length);
RowReduction float_row_reduction(Fn combine);

/// Such as "AVX2".
const char* vector_isa();

/// Between fp32 and the integers of 8 and 32 bits; null for other types.
Loop integer_conversion_loop(DType from, DType to);

/// From fp32 to the nearest int8 or uint8 level.
Loop quantization_loop(DType levels);

/// Of dense rows, which are not empty. `out` may be `in`.
void softmax_rows(float* out, const float* in, size_t rows, size_t length);

}  // namespace ingot::cpu
