// Copies into shared memory that each thread makes itself. From Ampere on they are asynchronous.
// Addresses of type u32 are in the shared window.
#pragma once

#include "memory.cuh"

namespace ingot {

// Copies the first `bytes` of 16 aligned bytes, and makes the rest zero. With none, `from` must
// still be a valid address.
INLINE void stage_part(u32 to, const void* from, u32 bytes = 16) {
#if INGOT_ARCH >= 80
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(__cvta_generic_to_global(from)),
               "r"(bytes)
               : "memory");
#else
  auto part = load<u32, 4, false>(from, 0);
  UNROLL for (u32 i = 0; i < 4; ++i) part.items[i] &= bytes >= 4 * i + 4 ? ~0U
                                                      : bytes > 4 * i    ? (1U << bytes % 4 * 8) - 1
                                                                         : 0;
  *static_cast<uint4*>(__cvta_shared_to_generic(to)) = part.words[0];
#endif
}

// A run of bytes, by so many threads.
template <int Bytes, int Threads>
INLINE void stage_bytes(u32 to, const void* from, u32 thread) {
  UNROLL for (int first = 0; first < Bytes; first += Threads * 16) {
    const u32 at = first + thread * 16;
    if (first + Threads * 16 <= Bytes || at < Bytes) stage_part(to + at, static_cast<const char*>(from) + at);
  }
}

// Closes a group of this thread's copies.
INLINE void commit_staged() {
#if INGOT_ARCH >= 80
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for this thread's groups, apart from its latest few.
template <int Pending>
INLINE void await_own_staged() {
#if INGOT_ARCH >= 80
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

// The same for the whole block, and for the whole warp.
template <int Pending>
INLINE void await_staged() {
  await_own_staged<Pending>();
  __syncthreads();
}
template <int Pending>
INLINE void await_staged_in_warp() {
  await_own_staged<Pending>();
  __syncwarp();
}

// The bytes of a part, `at` bytes into a row of `row_bytes`, that belong to the row.
INLINE u32 bytes_within(int at, int row_bytes) { return min(max(row_bytes - at, 0), 16); }

}  // namespace ingot
