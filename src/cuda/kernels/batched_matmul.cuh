// Small matrix products on mma.sync, with any strides and no constant operand. A library's launch would cost more than
// they do.
//
// A warp takes a tile of 32 by 32, straight from global memory into fragments. Each lane owns four neighbouring lines
// of both operands, and 16 bytes of each 64 along K, so it loads vectors whichever way an operand lies. With kSplitK,
// all warps of a block share out one tile's K.
//
// Shared memory: their sums, as [warp][32][lane].
#pragma once

#include "mma.cuh"
#include "scalar.cuh"

namespace ingot {

template <class P>
class BatchedMatmul {
 public:
  static INLINE void run(const P& p) {
    const u32 across = (p.lines(1) + 31) / 32, down = (p.lines(0) + 31) / 32;
    const u32 tile = P::kSplitK ? blockIdx.x : blockIdx.x * P::kWarps + threadIdx.x / 32;
    wait_for_inputs();
    if (tile / across / down < p.matrices())
      BatchedMatmul{p, tile / across / down, {tile / across % down * 32, tile % across * 32}}.multiply();
  }

  const P& p;
  const u32 matrix, first_line[2];  // a line is a row of the left operand, or a column of the right one

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  static constexpr int kRun = 16 / sizeof(T);

  using Run = Pack<T, kRun>;

  // Lines past the end read the last ones, and terms past the end are 0.
  template <int Side>
  INLINE void load_runs(Run (&runs)[4], u32 first_term) const {
    constexpr int kTerms = P::term_lanes(Side), kLines = P::line_lanes(Side);  // one of them is 1
    UNROLL for (int i = 0; i < 4; i += kLines) {
      const u32 line = min(first_line[Side] + threadIdx.x % 32 / 4 * 4 + i, p.lines(Side) - kLines);
      UNROLL for (int k = 0; k < kRun; k += kTerms) {
        Pack<T, kTerms* kLines> part = {};
        if (first_term + k < p.depth()) {
          part = load<T, kTerms * kLines, false>(Side == 0 ? p.left() : p.right(),
                                                 p.address(Side, Index(matrix), Index(line), Index(first_term + k)));
        }
        UNROLL for (int j = 0; j < kTerms * kLines; ++j) runs[i + j % kLines].items[k + j / kLines] = part.items[j];
      }
    }
    UNROLL for (Run& run : runs) round_operand<T>(run.pairs);
  }

  INLINE void multiply() const {
    const u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    f32 sums[2][16] = {};
#pragma unroll 2
    for (u32 start = P::kSplitK ? warp * 4 * kRun : 0; start < p.depth();
         start += (P::kSplitK ? P::kWarps : 1) * 4 * kRun) {
      Run a[4], b[4];
      load_runs<0>(a, start + lane % 4 * kRun);
      load_runs<1>(b, start + lane % 4 * kRun);
      UNROLL for (int i = 0; i < 16; ++i) {
        const int m = i % 2, n = i / 2 % 4, word = i / 8 * 2;
        const u32 *upper = a[2 * m].pairs + word, *lower = a[2 * m + 1].pairs + word;
        multiply_fragments<T>(sums[m] + 4 * n, {upper[0], lower[0], upper[1], lower[1]}, b[n].pairs + word);
      }
    }

    if constexpr (P::kSplitK) {
      __shared__ f32 partial_sums[P::kWarps][32][32];
      UNROLL for (int i = 0; i < 32; ++i) partial_sums[warp][i][lane] = sums[i / 16][i % 16];
      __syncthreads();
      if (warp >= 4) return;
      f32 values[8] = {};
      UNROLL for (int i = 0; i < 8 * P::kWarps; ++i) values[i % 8] += partial_sums[i / 8][place(warp, i % 8)][lane];
      finish(warp, values);
    } else {
      UNROLL for (int line = 0; line < 4; ++line) {
        f32 values[8];
        UNROLL for (int i = 0; i < 8; ++i) values[i] = sums[line / 2][place(line, i) % 16];
        finish(line, values);
      }
    }
  }

  // Among a lane's sums, that for one of its four rows and one of its 8 neighbouring columns.
  static INLINE int place(int line, int column) { return line / 2 * 16 + column % 4 * 4 + line % 2 * 2 + column / 4; }

  INLINE void finish(u32 line, f32 (&values)[8]) const {
    const u32 row = first_line[0] + threadIdx.x % 32 / 4 * 4 + line;
    u32 fired = kNoFault;
    UNROLL for (int i = 0; i < 8; i += P::kLanes) {
      const u32 column = first_line[1] + threadIdx.x % 4 * 8 + i;
      const bool live = row < p.lines(0) && column < p.lines(1);
      p.finish(values + i, live, Index(matrix), Index(live ? row : 0), Index(live ? column / P::kLanes : 0), fired);
    }
    p.raise(fired);
  }
};

}  // namespace ingot
