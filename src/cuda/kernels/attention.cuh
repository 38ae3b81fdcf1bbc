// FlashAttention on mma.sync, with the scores in registers.
//
// A block takes kRows of one head's queries, and kTileColumns of its values' channels; each warp has 16 kRowTiles of
// the queries. The keys and values come in tiles of kKeys, and those that a mask hides from all of the block's queries
// are left out.
//
// With kParts, so many blocks divide those keys. Each stores its rows' sums, peaks and totals for the next kernel to
// merge.
#pragma once

#include "attention_tiles.cuh"

namespace ingot {

template <class P>
class Attention {
 public:
  static INLINE void run(const P& p) {
    extern __shared__ __align__(128) char memory[];
    const u32 across = (p.queries() + kRows - 1) / kRows, block = blockIdx.x / P::kParts, tile = block / kColumnTiles;
    // A causal mask leaves the last queries the most keys, so they go first.
    const u32 heads = gridDim.x / P::kParts / kColumnTiles / across;
    Attention{p,
              memory,
              shared_address(memory),
              P::kSpansVary ? tile % heads : tile / across,
              (P::kSpansVary ? across - 1 - tile / heads : tile % across) * kRows,
              block % kColumnTiles * P::kTileColumns}
        .attend();
  }

  const P& p;
  const char* memory;
  const u32 base, head, first_query, first_column;

 private:
  static constexpr int kRows = 16 * P::kRowTiles * P::kWarps;
  using Tiles = AttentionTiles<P, 32 * P::kWarps, kRows>;
  static constexpr int kColumnTiles = Tiles::kColumnTiles;
  static_assert(Tiles::kBytes <= P::kSharedBytes);
  using Rows = OnlineSoftmax<P>;

  // Parts lie as [head][query][part][the sums, and then the row's outcome].
  INLINE void store_part(f32 (&sums)[P::kTileColumns / 2], int r, u32 query, typename Rows::Outcome row) const {
    f32* const to = static_cast<f32*>(p.parts()) +
                    ((i64(head) * p.queries() + query) * P::kParts + blockIdx.x % P::kParts) * P::kPartFloats;
    UNROLL for (int item = 0; item < P::kTileColumns / 4; ++item) {
      if (first_column + Tiles::column_of(item) < P::kColumns)
        to[first_column + Tiles::column_of(item)] = row_item(sums, r, item);
    }
    if (first_column + threadIdx.x % 4 == 0) *reinterpret_cast<typename Rows::Outcome*>(to + P::kColumns) = row;
  }

  INLINE void finish(f32 (&sums)[P::kTileColumns / 2], const Rows& rows, int r, u32& fired) const {
    const auto row = rows.outcome(p, r);
    if (!rows.is_real(p, r)) return;
    const u32 query = rows.real_query(p, r);
    if constexpr (P::kParts > 1) return store_part(sums, r, query, row);
    const f32 share = __fdividef(1, row.total);
    UNROLL for (int item = 0; item < P::kTileColumns / 4; item += P::kLanes) {
      f32* values = &row_item(sums, r, item);
      UNROLL for (int i = 0; i < P::kLanes; ++i) values[i] = row.total > 0 ? values[i] * share : row.lost;
      const u32 column = first_column + Tiles::column_of(item);
      const bool inside = P::kColumns % P::kTileColumns == 0 || column < P::kColumns;
      p.finish(values, inside, head, query, inside ? column / P::kLanes : 0, fired);
    }
  }

  INLINE void attend() const {
    wait_for_inputs();
    const Tiles tiles{p, memory, base, head, first_column};
    tiles.stage_queries(first_query);
    const KeySpan span = span_of_queries<kRows>(p, head, first_query);
    u32 begin = u32(span.begin) / P::kKeys * P::kKeys, end = span.end;
    if constexpr (P::kParts > 1) {
      const u32 each = (end - begin + P::kParts * P::kKeys - 1) / (P::kParts * P::kKeys) * P::kKeys;
      begin += blockIdx.x % P::kParts * each;
      end = min(end, begin + each);
    }
    const auto stage_of = [](u32 key) { return key / P::kKeys % P::kStages; };
    if (P::kParts == 1 || begin < end) tiles.stage_keys(begin, stage_of(begin));
    typename Tiles::Sums sums = {};
    Rows rows[P::kRowTiles];
    UNROLL for (int m = 0; m < P::kRowTiles; ++m) rows[m] =
        Rows::start(p, head, first_query + (threadIdx.x / 32 * P::kRowTiles + m) * 16);
    u32 fired = kNoFault;
#pragma unroll 1
    for (u32 key = begin; key < end; key += P::kKeys) {
      await_staged<0>();
      if (P::kStages > 1 && key + P::kKeys < end) tiles.stage_keys(key + P::kKeys, stage_of(key + P::kKeys));
      tiles.attend(sums, rows, threadIdx.x / 32 * 16 * P::kRowTiles, key, stage_of(key), fired);
    }
    UNROLL for (int row = 0; row < 2 * P::kRowTiles; ++row) finish(sums[row / 2], rows[row / 2], row % 2, fired);
    p.raise(fired);
  }
};

}  // namespace ingot
