// The forms of wgmma that attention needs, for 16-bit operands and any width that is a multiple of 16.
#pragma once

#include "wgmma.cuh"

namespace ingot {

// clang-format off
// Each width, with the operands that follow its sums.
#define FOR_EACH_WIDTH(EACH) \
  EACH(16, "{%10, %11, %12, %13}")  EACH(32, "{%18, %19, %20, %21}") \
  EACH(48, "{%26, %27, %28, %29}")  EACH(64, "{%34, %35, %36, %37}") \
  EACH(80, "{%42, %43, %44, %45}")  EACH(96, "{%50, %51, %52, %53}") \
  EACH(112, "{%58, %59, %60, %61}")  EACH(128, "{%66, %67, %68, %69}") \
  EACH(144, "{%74, %75, %76, %77}")  EACH(160, "{%82, %83, %84, %85}") \
  EACH(176, "{%90, %91, %92, %93}")  EACH(192, "{%98, %99, %100, %101}") \
  EACH(208, "{%106, %107, %108, %109}")  EACH(224, "{%114, %115, %116, %117}") \
  EACH(240, "{%122, %123, %124, %125}")  EACH(256, "{%130, %131, %132, %133}")
#define OF_HALVES(n, type, operands) \
  "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" REGISTERS_##n "}, " operands ";"
#define FROM_SHARED(n, type, keeps) \
  asm volatile(OF_HALVES(n, type, "%0, %1, " keeps ", 1, 1, 0, 0") : "+l"(a), "+l"(b), OPERANDS_##n("+f"))
#define FROM_SHARED_OF_WIDTH(n, unused)                                                                          \
  if constexpr (N == n && kSame<T, f16>) { if (adds) FROM_SHARED(n, "f16", "1"); else FROM_SHARED(n, "f16", "0"); } \
  if constexpr (N == n && kSame<T, bf16>) { if (adds) FROM_SHARED(n, "bf16", "1"); else FROM_SHARED(n, "bf16", "0"); }
#define FROM_REGISTERS(n, type, fragment)                                                                  \
  asm volatile(OF_HALVES(n, type, fragment ", %0, 1, 1, 1, 1") : "+l"(b), "+l"(unused), OPERANDS_##n("+f") \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))
#define FROM_REGISTERS_OF_WIDTH(n, fragment)                                    \
  if constexpr (N == n && kSame<T, f16>) FROM_REGISTERS(n, "f16", fragment);    \
  if constexpr (N == n && kSame<T, bf16>) FROM_REGISTERS(n, "bf16", fragment);

// As `multiply`, but it overwrites the sums unless it `adds`.
template <class T, int N>
INLINE void multiply_halves(f32 (&sums)[N / 2], Descriptor left, Descriptor right, bool adds) {
  u64 a = left.bits(), b = right.bits();
  FOR_EACH_WIDTH(FROM_SHARED_OF_WIDTH)
}

// sums[64 x N] += a[64 x 16] * right[16 x N]. `a` is a fragment in registers, and `right` comes from `panels`.
template <class T, int N>
INLINE void multiply_fragment(f32 (&sums)[N / 2], const u32* a, Descriptor right) {
  u64 b = right.bits();
  u64 unused = 0;  // keeps the sums' operand numbers
  FOR_EACH_WIDTH(FROM_REGISTERS_OF_WIDTH)
}
// clang-format on

// An N-major operand, in panels of 64 columns by so many rows, swizzled over 128 bytes.
INLINE Descriptor panels(u32 address, u32 rows) { return swizzled_rows<128>(address) + ((rows * 8 - 1) << 16); }

}  // namespace ingot
