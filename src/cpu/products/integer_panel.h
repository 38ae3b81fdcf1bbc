// The inner kernel of 8-bit matrix products. Its panels are as wide as those of `panel_kernel`.
#pragma once

#include <cstdint>

namespace ingot::cpu {

/// A word holds `terms` neighbours along the depth: four bytes, unsigned on the left and signed in the panel, or two
/// signed 16-bit numbers.
struct IntegerKernel {
  int64_t terms = 0;  // 0 where there is no such kernel
  /// sums[rows][width] = start[width] + left[rows][words] * panel[words][width], summed in int32.
  void (*multiply)(float* sums, const int32_t* start, const int32_t* left, const int32_t* panel, int64_t rows,
                   int64_t words) = nullptr;
};

IntegerKernel integer_kernel();

}  // namespace ingot::cpu
