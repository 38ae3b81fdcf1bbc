#pragma once

#include "cpu/products/outlet.h"
#include "loops/program.h"

namespace ingot::cpu {

/// An activation that multiplies x by a function of x.
struct Gate {
  enum class Kind : uint8_t { Sigmoid, HardSigmoid };  // the latter is clamp(slope * x + offset, 0, 1)

  Kind kind = Kind::Sigmoid;
  float slope = 1, offset = 0;
};

/// An epilogue that a product's kernel can apply itself: output = gate(relu(sum + bias[channel] + residual)), each
/// part optional, and all dense fp32.
struct Finish {
  BufferId output = 0;
  std::optional<BufferId> bias, residual;
  bool relu = false;
  std::optional<Gate> gate;  // only oneDNN's kernels have these
  /// Only the integer kernels have these: the sum is first taken as (sum - shift[channel]) * scale[channel].
  std::optional<BufferId> shift = {}, scale = {};
};

std::optional<Finish> match_finish(const loops::Program& epilogue, bool may_scale = false);

/// The finish's operands from one element of the result on, which lies in `channel`.
inline Outlet outlet_at(const Finish& finish, std::span<void* const> addresses, int64_t element, int64_t channel) {
  const auto at = [&](std::optional<BufferId> buffer, int64_t offset) {
    return buffer ? static_cast<float*>(addresses[*buffer]) + offset : nullptr;
  };
  return {at(finish.output, element), at(finish.bias, channel), at(finish.residual, element), finish.relu,
          at(finish.shift, channel),  at(finish.scale, channel)};
}

}  // namespace ingot::cpu
