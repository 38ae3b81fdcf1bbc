// The second kernel of a product with split-K: it adds the parts' sums in a fixed order, and runs the epilogue.
//
// A warp takes 8 rows by 32 outputs, as the product's own epilogue would. Parts lie as [part][row][column], with
// kPackedColumns to a row.
#pragma once

#include "epilogue.cuh"

namespace ingot {

template <class P>
INLINE void finish_split_k(const P& p) {
  constexpr u32 kRuns = (P::kColumns + 31) / 32;
  const u32 warp = blockIdx.x * P::kWarps + threadIdx.x / 32, own = warp / kRuns * 8 + threadIdx.x % 32 / 4;
  const int row = own < p.rows() ? own : -1, run = warp % kRuns, column = threadIdx.x % 4 * 8;
  wait_for_inputs();
  EpilogueFragment<P> fragment;
  fragment.fetch(p, row, run * 32 + column);
  f32 values[8 * P::kSums] = {};
  UNROLL for (int part = 0; part < P::kSplitK; ++part) {
    const i64 line = (i64(part) * p.rows() + max(row, 0)) * P::kPackedColumns;
    UNROLL for (int sum = 0; sum < P::kSums; ++sum) {
      const auto eight = load<f32, 8, false>(p.parts(), line + (run * P::kSums + sum) * 32 + column);
      UNROLL for (int i = 0; i < 8; ++i) values[8 * sum + i] += eight[i];
    }
  }
  u32 fired = kNoFault;
  fragment.finish(p, row, run * 32 + column, values, fired);
  p.raise(fired);
}

}  // namespace ingot
