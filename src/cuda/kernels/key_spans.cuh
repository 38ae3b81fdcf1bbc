// Reads the table of codegen/key_spans.h, which says what a mask leaves of each query's keys.
#pragma once

#include "memory.cuh"

namespace ingot {

struct alignas(16) KeySpan {
  int begin, end;  // the keys outside have no weight
  int biased;      // how many of those inside have a bias
};

// The least span that holds those of so many queries from `first` on. A whole warp calls it.
template <int Queries, class P>
INLINE KeySpan span_of_queries(const P& p, u32 head, u32 first) {
  KeySpan all = p.span(head, min(first + threadIdx.x % 32, p.queries() - 1));
  if constexpr (P::kSpansVary) {
#pragma unroll 1
    for (u32 row = 32 + threadIdx.x % 32; row < Queries; row += 32) {
      const KeySpan own = p.span(head, min(first + row, p.queries() - 1));
      all = {min(all.begin, own.begin), max(all.end, own.end)};
    }
    UNROLL for (int step = 1; step < 32; step *= 2) {
      all = {min(all.begin, __shfl_xor_sync(~0U, all.begin, step)), max(all.end, __shfl_xor_sync(~0U, all.end, step))};
    }
  }
  return all;
}

}  // namespace ingot
