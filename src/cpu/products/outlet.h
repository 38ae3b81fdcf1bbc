#pragma once

#include <cstdint>

namespace ingot::cpu {

/// Where some sums go: output = relu((sum - shift) * scale + bias + residual). The operands may be null.
struct Outlet {
  float* output = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  bool relu = false;
  const float *shift = nullptr, *scale = nullptr;  // only `PanelKernel::finish` takes these
};

}  // namespace ingot::cpu
