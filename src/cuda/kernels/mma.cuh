// The warp's matrix instruction, which every GPU from Turing on has. Turing takes only f16 and
// integers, and e4m3 came with Ada.
// Addresses of type u32 are in the shared window.
#pragma once

#include "fragments.cuh"

namespace ingot {

// Four matrices of 8 rows by 16 bytes. Each lane names one row, and gets 4 bytes of each matrix.
template <bool Transposed = false>
INLINE void load_matrices(u32 (&to)[4], u32 row) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(row));
  }
}

// The row, and its 16-byte part, that this lane names when the warp loads 16 rows by 32 bytes of K.
INLINE u32 left_row() { return threadIdx.x % 16; }
INLINE u32 left_part() { return threadIdx.x / 16 % 2; }
INLINE u32 right_row() { return threadIdx.x % 8 + threadIdx.x / 16 % 2 * 8; }
INLINE u32 right_part() { return threadIdx.x / 8 % 2; }

// For an operand that reached shared memory without passing through registers.
template <class T>
INLINE void round_operand(u32 (&fragment)[4]) {
  if constexpr (kSame<T, f32>) {
    UNROLL for (u32& bits : fragment) bits = as_tf32(__uint_as_float(bits));
  }
}

// clang-format off
#define SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
#define MMA(shape, type)                                                                                   \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, " \
      "{%8, %9}, {%0, %1, %2, %3};" : SUMS : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

#define INTEGER_MMA(type)                                                                                    \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." type ".s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
      "{%0, %1, %2, %3};" : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                       \
                          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
// Eight rows and 16 bytes of K.
#define QUARTER_MMA(type, i)                                                                   \
  asm("mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1]) : "r"(a[i]), "r"(b[i / 2]))

// sums[16 x 8] += a[16 x 32 bytes] * b[8 x 32 bytes]. An f32 operand is read as tf32.
template <class T>
INLINE void multiply_fragments(Sum<T>* sums, const u32 (&a)[4], const u32* b) {
  if constexpr (INGOT_ARCH < 80 && sizeof(T) == 1) {
    UNROLL for (int i = 0; i < 4; ++i) {
      if constexpr (kSame<T, i8>) QUARTER_MMA("s8", i);
      if constexpr (kSame<T, u8>) QUARTER_MMA("u8", i);
    }
  } else if constexpr (kSame<T, i8>) {
    INTEGER_MMA("s8");
  } else if constexpr (kSame<T, u8>) {
    INTEGER_MMA("u8");
  } else if constexpr (kSame<T, e4m3> && INGOT_ARCH == 89) {
    // Ada adds up e4m3 products in 14 bits and truncates, so each instruction starts from zero.
    f32* const totals = sums;
    f32 sums[4] = {};
    MMA("m16n8k32", "e4m3");
    UNROLL for (int i = 0; i < 4; ++i) totals[i] += sums[i];
  } else if constexpr (kSame<T, e4m3>) {
    MMA("m16n8k32", "e4m3");
  } else if constexpr (INGOT_ARCH < 80) {
    UNROLL for (int k = 0; k < 2; ++k) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : SUMS : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
    }
  } else if constexpr (kSame<T, f16>) {
    MMA("m16n8k16", "f16");
  } else if constexpr (kSame<T, bf16>) {
    MMA("m16n8k16", "bf16");
  } else {
    MMA("m16n8k8", "tf32");
  }
}  // clang-format on

// Adds a[m] times 16 columns to sums[m], from `column` on.
template <class T, int Tiles, int Sums>
INLINE void multiply_sixteen(Sum<T> (&sums)[Tiles][Sums], int column, const u32 (&a)[Tiles][4], const u32 (&b)[4]) {
  UNROLL for (int m = 0; m < Tiles; ++m) {
    UNROLL for (int half = 0; half < 2; ++half)
        multiply_fragments<T>(sums[m] + column / 2 + 4 * half, a[m], b + 2 * half);
  }
}

// sums[m][16 x N] += a_m[16 x 32 bytes] * b[N x 32 bytes], with the sums in wgmma's order. This lane names the row at
// `left(m)`, and for the 16 columns from n on the one at `right(n)`. `Rounds` is for operands that are not yet tf32.
template <class T, bool Rounds = false, int Tiles, int Sums, class Left, class Right>
INLINE void multiply_tiles(Sum<T> (&sums)[Tiles][Sums], Left left, Right right) {
  u32 a[Tiles][4];
  UNROLL for (int m = 0; m < Tiles; ++m) {
    load_matrices(a[m], left(m));
    if (Rounds) round_operand<T>(a[m]);
  }
  UNROLL for (int column = 0; column < 2 * Sums; column += 16) {
    u32 b[4];
    load_matrices(b, right(column));
    if (Rounds) round_operand<T>(b);
    multiply_sixteen<T>(sums, column, a, b);
  }
}

}  // namespace ingot
