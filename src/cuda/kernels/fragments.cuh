// What both kinds of tensor-core instruction share: how operands are rounded, and where the sums lie.
#pragma once

#include "memory.cuh"

namespace ingot {

constexpr bool kWgmma = INGOT_ARCH == 90;

// What products of T are added up in. Weights are of T too, except that u8 meets i8.
template <class T>
struct Summing {
  using Type = f32;
};
template <>
struct Summing<i8> {
  using Type = i32;
};
template <>
struct Summing<u8> : Summing<i8> {};
template <class T>
using Sum = typename Summing<T>::Type;

// Tensor cores would truncate an f32, so it is rounded first.
INLINE u32 as_tf32(f32 value) {
  u32 bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

// 16 bytes of an operand.
template <class T>
INLINE uint4 as_operand(const f32* values) {
  auto pack = narrow_all<T, 16 / sizeof(T)>(values);
  if constexpr (kSame<T, f32>) {
    UNROLL for (int i = 0; i < 4; ++i) pack.pairs[i] = as_tf32(values[i]);
  }
  return pack.words[0];
}

// The place of a row's 16-byte part, in such units, among rows of 32, 64 or 128 bytes. The same part of any 8
// neighbouring rows lies in 8 different banks.
template <int RowBytes>
INLINE u32 swizzle(u32 row, u32 part) {
  return row * (RowBytes / 16) + (part ^ row * RowBytes / 128 % (RowBytes / 16));
}

// A thread's sums for row `lane / 4 + 8 * half` of its warp's 16. The weights' rows are packed in such an order
// that these are the 8 neighbouring channels from `32 * group + 8 * (lane % 4)` on. With room for 16 values, a group
// is two such runs of 32.
template <class S, int N, int Values>
INLINE void eight_channels(const S (&sums)[N], int half, int group, f32 (&values)[Values]) {
  UNROLL for (int i = 0; i < Values; ++i) values[i] = sums[group * 2 * Values + i / 2 * 4 + half * 2 + i % 2];
}

}  // namespace ingot
