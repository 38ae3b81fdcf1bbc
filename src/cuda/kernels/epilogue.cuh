// Runs a problem's printed epilogue on 8 neighbouring channels of one output row. A negative row is one outside the
// output. Such places read the first element instead and store nothing, so that no branch stands between the loads.
//
// With kSums of 2, each output has a pair of sums, as a gated unit has. A tile's columns then alternate in runs of 32.
#pragma once

#include "scalar.cuh"

namespace ingot {

template <class P>
struct EpilogueFragment {
  static constexpr int kParts = 8 / P::kLanes;

  typename P::Fetched fetched[kParts];

  static INLINE bool inside(u32 column) { return P::kColumns % P::kTileColumns == 0 || column < P::kColumns; }
  static INLINE int vector(u32 column) { return inside(column) ? column / P::kLanes : 0; }

  // Starts the epilogue's loads, well before the sums are ready. What depends on the row alone can come from an
  // earlier fragment of the `same_row`.
  INLINE void fetch(const P& p, int row, int column, const EpilogueFragment* same_row = nullptr) {
    UNROLL for (int i = 0; i < kParts; ++i) p.fetch(fetched[i], max(row, 0), vector(column + i * P::kLanes),
                                                    same_row ? same_row->fetched
                                                    : i > 0  ? fetched
                                                             : nullptr);
  }

  // Stores the results, or leaves them in `values` if the epilogue was printed so. The whole warp calls it.
  INLINE void finish(const P& p, int row, int column, f32 (&values)[8 * P::kSums], u32& fired) const {
    UNROLL for (int i = 0; i < kParts; ++i) {
      const int first = column + i * P::kLanes;
      const bool live = row >= 0 && inside(first) && p.keeps(max(row, 0), first);
      p.finish(values + i * P::kLanes, fetched[i], live, max(row, 0), vector(first), fired);
    }
    if constexpr (P::kRowMoments) store_moments(p, row, column, values);
  }

 private:
  // Four lanes hold a row's 32 columns. The first stores their sum, and the second that of their squares.
  static INLINE void store_moments(const P& p, int row, int column, const f32* values) {
    f32 sum = 0, squares = 0;
    UNROLL for (int i = 0; i < 8; ++i) sum += values[i], squares += values[i] * values[i];
    const u32 lane = threadIdx.x % 4;
    f32 moment = (lane % 2 ? squares : sum) + __shfl_xor_sync(~0U, lane % 2 ? sum : squares, 1);
    moment += __shfl_xor_sync(~0U, moment, 2);
    const auto address = p.moment_address(max(row, 0), u32(column) / 32 * 2 + lane);
    if (row >= 0 && inside(column) && lane < 2) store(p.row_moments(), address, narrow_all<f32, 1>(&moment));
  }
};

}  // namespace ingot
