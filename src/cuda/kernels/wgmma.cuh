// Hopper's warpgroup matrix instruction, with both operands K-major in shared memory.
#pragma once

#include "fragments.cuh"

namespace ingot {

// Where an operand lies. Adding n moves its start by 16 n bytes. The swizzle is a function of the address alone, so a
// tile can start at any row of a region that is aligned to 1024 bytes.
struct Descriptor {
  u32 low, high;

  // Nothing carries into the high word, which so stays a constant.
  INLINE Descriptor operator+(u32 n) const { return {low + n, high}; }
  INLINE u64 bits() const {
    u64 both;
    asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "r"(high));
    return both;
  }
};

// Rows of 32, 64 or 128 bytes, swizzled over that width. Each run of 8 rows starts `pitch` rows after the one before.
template <int RowBytes>
INLINE Descriptor swizzled_rows(u32 address, u32 pitch = 8) {
  constexpr u32 kMode = RowBytes == 128 ? 1 : RowBytes == 64 ? 2 : 3;
  return {(address & 0x3ffff) >> 4 | 1 << 16, pitch * RowBytes >> 4 | kMode << 30};
}

// Rows 16 bytes apart, with the second 16 bytes of K lying `k_step` bytes on.
INLINE Descriptor packed_rows(u32 address, u32 k_step) {
  return {(address & 0x3ffff) >> 4 | k_step >> 4 << 16, 128 >> 4};
}

// clang-format off
#define REGISTERS_16 "%2, %3, %4, %5, %6, %7, %8, %9"
#define REGISTERS_32 REGISTERS_16 ", %10, %11, %12, %13, %14, %15, %16, %17"
#define REGISTERS_48 REGISTERS_32 ", %18, %19, %20, %21, %22, %23, %24, %25"
#define REGISTERS_64 REGISTERS_48 ", %26, %27, %28, %29, %30, %31, %32, %33"
#define REGISTERS_80 REGISTERS_64 ", %34, %35, %36, %37, %38, %39, %40, %41"
#define REGISTERS_96 REGISTERS_80 ", %42, %43, %44, %45, %46, %47, %48, %49"
#define REGISTERS_112 REGISTERS_96 ", %50, %51, %52, %53, %54, %55, %56, %57"
#define REGISTERS_128 REGISTERS_112 ", %58, %59, %60, %61, %62, %63, %64, %65"
#define REGISTERS_144 REGISTERS_128 ", %66, %67, %68, %69, %70, %71, %72, %73"
#define REGISTERS_160 REGISTERS_144 ", %74, %75, %76, %77, %78, %79, %80, %81"
#define REGISTERS_176 REGISTERS_160 ", %82, %83, %84, %85, %86, %87, %88, %89"
#define REGISTERS_192 REGISTERS_176 ", %90, %91, %92, %93, %94, %95, %96, %97"
#define REGISTERS_208 REGISTERS_192 ", %98, %99, %100, %101, %102, %103, %104, %105"
#define REGISTERS_224 REGISTERS_208 ", %106, %107, %108, %109, %110, %111, %112, %113"
#define REGISTERS_240 REGISTERS_224 ", %114, %115, %116, %117, %118, %119, %120, %121"
#define REGISTERS_256 REGISTERS_240 ", %122, %123, %124, %125, %126, %127, %128, %129"
#define FOUR(c, i) c(sums[i]), c(sums[i + 1]), c(sums[i + 2]), c(sums[i + 3])
#define EIGHT(c, i) FOUR(c, i), FOUR(c, i + 4)
#define OPERANDS_16(c) EIGHT(c, 0)
#define OPERANDS_32(c) OPERANDS_16(c), EIGHT(c, 8)
#define OPERANDS_48(c) OPERANDS_32(c), EIGHT(c, 16)
#define OPERANDS_64(c) OPERANDS_48(c), EIGHT(c, 24)
#define OPERANDS_80(c) OPERANDS_64(c), EIGHT(c, 32)
#define OPERANDS_96(c) OPERANDS_80(c), EIGHT(c, 40)
#define OPERANDS_112(c) OPERANDS_96(c), EIGHT(c, 48)
#define OPERANDS_128(c) OPERANDS_112(c), EIGHT(c, 56)
#define OPERANDS_144(c) OPERANDS_128(c), EIGHT(c, 64)
#define OPERANDS_160(c) OPERANDS_144(c), EIGHT(c, 72)
#define OPERANDS_176(c) OPERANDS_160(c), EIGHT(c, 80)
#define OPERANDS_192(c) OPERANDS_176(c), EIGHT(c, 88)
#define OPERANDS_208(c) OPERANDS_192(c), EIGHT(c, 96)
#define OPERANDS_224(c) OPERANDS_208(c), EIGHT(c, 104)
#define OPERANDS_240(c) OPERANDS_224(c), EIGHT(c, 112)
#define OPERANDS_256(c) OPERANDS_240(c), EIGHT(c, 120)
#define WGMMA_ONTO(keeps, n, types, constraint, options)                                                       \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n types " {" REGISTERS_##n "}, %0, %1, " keeps options ";" \
               : "+l"(a), "+l"(b), OPERANDS_##n(constraint))
#define WGMMA(...) WGMMA_ONTO("1", __VA_ARGS__)
#define FIRST_WGMMA_OF_WIDTH(n) if constexpr (N == n) WGMMA_ONTO("0", n, "k32.f32.e4m3.e4m3", "+f", ", 1, 1");
#define WGMMA_OF_WIDTH(n)                                                                       \
  if constexpr (N == n && kSame<T, f16>) WGMMA(n, "k16.f32.f16.f16", "+f", ", 1, 1, 0, 0");     \
  if constexpr (N == n && kSame<T, bf16>) WGMMA(n, "k16.f32.bf16.bf16", "+f", ", 1, 1, 0, 0");  \
  if constexpr (N == n && kSame<T, f32>) WGMMA(n, "k8.f32.tf32.tf32", "+f", ", 1, 1");          \
  if constexpr (N == n && kSame<T, e4m3>) WGMMA(n, "k32.f32.e4m3.e4m3", "+f", ", 1, 1");        \
  if constexpr (N == n && kSame<T, i8>) WGMMA(n, "k32.s32.s8.s8", "+r", "");                    \
  if constexpr (N == n && kSame<T, u8>) WGMMA(n, "k32.s32.u8.s8", "+r", "");

// sums[64 x N] += left[64 x 32 bytes] * right[N x 32 bytes]. An f32 operand is read as tf32.
template <class T, int N>
INLINE void multiply(Sum<T> (&sums)[N / 2], Descriptor left, Descriptor right) {
  u64 a = left.bits(), b = right.bits();
  WGMMA_OF_WIDTH(32) WGMMA_OF_WIDTH(64) WGMMA_OF_WIDTH(96) WGMMA_OF_WIDTH(128)
  WGMMA_OF_WIDTH(160) WGMMA_OF_WIDTH(192) WGMMA_OF_WIDTH(224) WGMMA_OF_WIDTH(256)
}

// As `multiply` of e4m3, with = for +=.
template <int N>
INLINE void multiply_anew(f32 (&sums)[N / 2], Descriptor left, Descriptor right) {
  u64 a = left.bits(), b = right.bits();
  FIRST_WGMMA_OF_WIDTH(32) FIRST_WGMMA_OF_WIDTH(64) FIRST_WGMMA_OF_WIDTH(96) FIRST_WGMMA_OF_WIDTH(128)
}
// clang-format on

INLINE void begin_multiplies() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_multiplies() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
INLINE void await_multiplies() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// A warpgroup's share of the register file. All its threads call one of these, each role in a branch of its own.
template <int Registers>
INLINE void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}
template <int Registers>
INLINE void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// Ping-pong: consumers of so many threads take turns to start their multiplies. The last one passes the first turn.
template <int Consumers, int Threads>
struct Turns {
  static INLINE void wait(int consumer) {
    if (Consumers > 1) asm volatile("bar.sync %0, %1;" ::"r"(1 + consumer), "n"(2 * Threads) : "memory");
  }
  static INLINE void pass(int consumer) {
    const int next = consumer == Consumers - 1 ? 0 : consumer + 1;
    if (Consumers > 1) asm volatile("bar.arrive %0, %1;" ::"r"(1 + next), "n"(2 * Threads) : "memory");
  }
};

// The compiler does not know that the sums change until the wait. This keeps their uses on one side of it.
template <int N>
INLINE void hold(f32 (&sums)[N]) {
  UNROLL for (int i = 0; i < N; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}
template <int N>
INLINE void hold(i32 (&sums)[N]) {
  UNROLL for (int i = 0; i < N; ++i) asm volatile("" : "+r"(sums[i])::"memory");
}

}  // namespace ingot
