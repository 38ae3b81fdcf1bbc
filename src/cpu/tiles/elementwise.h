// Precompiled loops over dense arrays: the arithmetic of every loop program.
#pragma once

#include <array>

#include "base/scalar.h"

namespace ingot::cpu {

/// `out` may be one of `in` if their types have one size; otherwise the arrays do not overlap.
using Loop = void (*)(void* out, const void* const* in, size_t count);

/// A scalar function or a conversion, applied to each element.
class Elementwise {
 public:
  Elementwise() = default;
  explicit Elementwise(Loop loop) : loop_(loop) {}
  static Elementwise function(Fn fn, DType operands);
  static Elementwise conversion(DType from, DType to);
  /// Of int64 values, as an Expr divides.
  static Elementwise floor_quotient();
  static Elementwise floor_remainder();

  void operator()(void* out, const std::array<const void*, 3>& in, size_t count) const {
    loop_ ? loop_(out, in.data(), count) : run_reference(out, in, count);
  }

 private:
  /// Rare pairs of function and type have no loop of their own, and take their meaning from base/scalar.h.
  void run_reference(void* out, const std::array<const void*, 3>& in, size_t count) const;

  Loop loop_ = nullptr;
  bool converts_ = false;
  Fn fn_ = Fn::Add;
  DType from_ = DType::F32, to_ = DType::F32;
};

}  // namespace ingot::cpu
