// FlashAttention on mma.sync, with the scores in registers.
//
// A block takes kRows of one head's queries, and kTileColumns of its values' channels; each warp has 16 kRowTiles of
// the queries. The keys and values come in tiles of kKeys, and those that a mask hides from all of the block's queries
// are left out.
//
// With kParts, so many blocks divide those keys. Each stores its rows' sums, peaks and totals for the next kernel to
// merge.
//
// Shared memory: [queries][keys, values][the next keys, values]. Rows have 16 spare bytes, which spreads them over the
// banks.
#pragma once

#include "mma.cuh"
#include "online_softmax.cuh"
#include "staging.cuh"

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
  using T = typename P::Element;
  static constexpr int kItemBytes = sizeof(T), kThreads = 32 * P::kWarps, kRows = 16 * P::kRowTiles * P::kWarps;
  static constexpr int kColumnTiles = (P::kColumns + P::kTileColumns - 1) / P::kTileColumns;
  static constexpr int kKeyBytes = (P::kDepth * kItemBytes + 31) / 32 * 32, kValueBytes = P::kTileColumns * kItemBytes;
  static constexpr int kKeyPitch = kKeyBytes + 16, kValuePitch = kValueBytes + 16;
  static constexpr int kStagesAt = kRows * kKeyPitch, kValuesAt = P::kKeys * kKeyPitch;
  static constexpr int kStageBytes = kValuesAt + P::kKeys * kValuePitch;
  static_assert(kStagesAt + P::kStages * kStageBytes <= P::kSharedBytes);

  using Scores = f32[P::kRowTiles][P::kKeys / 2];
  using Sums = f32[P::kRowTiles][P::kTileColumns / 2];
  using Rows = OnlineSoftmax<P>;

  // The order of a tile's keys is free. In this one a thread's scores are of kRun neighbours, so that it loads a bias
  // or a mask in wide accesses. At 2, the keys are in their own order.
  static INLINE u32 key_in_row(u32 row) {
    constexpr u32 kGroup = 4 * P::kRun;
    return row / kGroup * kGroup + row % 8 / 2 * P::kRun + row % kGroup / 8 * 2 + row % 2;
  }

  // Rows from `count` on, and bytes from `width` on, become zero.
  template <int Count, int RowBytes, bool OfKeys = true>
  static INLINE void stage_rows(u32 to, const T* from, typename P::Index stride, int count, int width) {
    constexpr int kParts = RowBytes / 16;
    UNROLL for (int first = 0; first < Count * kParts; first += kThreads) {
      const int item = first + threadIdx.x, row = u32(item) / kParts, at = u32(item) % kParts * 16;
      if (first + kThreads > Count * kParts && row >= Count) break;
      const int source = OfKeys ? key_in_row(row) : row;
      const bool inside = source < count && (width >= RowBytes || at < width);
      stage_part(to + row * (RowBytes + 16) + at, from + (inside ? source * stride + at / kItemBytes : 0),
                 !inside           ? 0
                 : width % 16 == 0 ? 16
                                   : bytes_within(at, width));
    }
  }

  static INLINE u32 stage_at(u32 key) { return kStagesAt + key / P::kKeys % P::kStages * kStageBytes; }

  INLINE void stage_keys(u32 key) const {
    const int count = P::kWholeSteps ? P::kKeys : p.keys() - key;
    const u32 to = base + stage_at(key), column = kColumnTiles > 1 ? first_column : 0;
    stage_rows<P::kKeys, kKeyBytes>(to, p.k(head, key), p.k_stride(), count, P::kDepth * kItemBytes);
    stage_rows<P::kKeys, kValueBytes>(to + kValuesAt, p.v(head, key) + column, p.v_stride(), count,
                                      (P::kColumns - column) * kItemBytes);
    commit_staged();
  }

  // A thread has two neighbours of every 8 columns.
  static INLINE u32 column_of(int item) { return item / 2 * 8 + threadIdx.x % 4 * 2 + item % 2; }

  INLINE void mix(Sums& sums, const Scores& weights, u32 values) const {
    UNROLL for (int key = 0; key < P::kKeys; key += 32 / kItemBytes) {
      u32 a[P::kRowTiles][4], b[4];
      UNROLL for (int i = 0; i < 4 * P::kRowTiles; ++i) {
        const f32* own = weights[i / 4] + key / 2;
        if constexpr (kItemBytes == 2) a[i / 4][i % 4] = narrow_pair<T>(own[i % 4 * 2], own[i % 4 * 2 + 1]);
        if constexpr (kItemBytes == 4) a[i / 4][i % 4] = as_tf32(own[i % 2 * 2 + i % 4 / 2]);
      }
      UNROLL for (int column = 0; column < P::kTileColumns; column += 16) {
        if constexpr (kItemBytes == 2) {
          load_matrices<true>(b, base + values + (key + left_row()) * kValuePitch + column * 2 + left_part() * 16);
        } else {
          // The order of the keys is free, so a thread takes the two whose weights it holds.
          const char* own = memory + values + (key + threadIdx.x % 4 * 2) * kValuePitch + threadIdx.x % 32 / 4 * 4;
          UNROLL for (int i = 0; i < 4; ++i) {
            b[i] = as_tf32(reinterpret_cast<const f32*>(own + i % 2 * kValuePitch)[column + i / 2 * 8]);
          }
        }
        multiply_sixteen<T>(sums, column, a, b);
      }
    }
  }

  // Parts lie as [head][query][part][the sums, and then the row's outcome].
  INLINE void store_part(f32 (&sums)[P::kTileColumns / 2], int r, u32 query, typename Rows::Outcome row) const {
    f32* const to = static_cast<f32*>(p.parts()) +
                    ((i64(head) * p.queries() + query) * P::kParts + blockIdx.x % P::kParts) * P::kPartFloats;
    UNROLL for (int item = 0; item < P::kTileColumns / 4; ++item) {
      if (first_column + column_of(item) < P::kColumns) to[first_column + column_of(item)] = row_item(sums, r, item);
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
      const u32 column = first_column + column_of(item);
      const bool inside = P::kColumns % P::kTileColumns == 0 || column < P::kColumns;
      p.finish(values, inside, head, query, inside ? column / P::kLanes : 0, fired);
    }
  }

  INLINE void attend() const {
    wait_for_inputs();
    stage_rows<kRows, kKeyBytes, false>(base, p.q(head, first_query), p.q_stride(), p.queries() - first_query,
                                        P::kDepth * kItemBytes);
    const KeySpan span = span_of_queries<kRows>(p, head, first_query);
    u32 begin = u32(span.begin) / P::kKeys * P::kKeys, end = span.end;
    if constexpr (P::kParts > 1) {
      const u32 each = (end - begin + P::kParts * P::kKeys - 1) / (P::kParts * P::kKeys) * P::kKeys;
      begin += blockIdx.x % P::kParts * each;
      end = min(end, begin + each);
    }
    if (P::kParts == 1 || begin < end) stage_keys(begin);
    const u32 queries = base + (threadIdx.x / 32 * 16 * P::kRowTiles + left_row()) * kKeyPitch + left_part() * 16;
    Sums sums = {};
    Rows rows[P::kRowTiles];
    UNROLL for (int m = 0; m < P::kRowTiles; ++m) rows[m] =
        Rows::start(p, head, first_query + (threadIdx.x / 32 * P::kRowTiles + m) * 16);
    u32 fired = kNoFault;
#pragma unroll 1
    for (u32 key = begin; key < end; key += P::kKeys) {
      await_staged<0>();
      if (P::kStages > 1 && key + P::kKeys < end) stage_keys(key + P::kKeys);
      const u32 keys = base + stage_at(key) + right_row() * kKeyPitch + right_part() * 16;
      Scores scores = {};
      UNROLL for (int at = 0; at < kKeyBytes; at += 32) {
        multiply_tiles<T, true>(
            scores, [&](int m) { return queries + m * 16 * kKeyPitch + at; },
            [&](int n) { return keys + n * kKeyPitch + at; });
      }
      __builtin_assume(key < 1U << 30 && key % P::kKeys == 0);  // lets equal addresses of a bias be seen as such
      UNROLL for (int m = 0; m < P::kRowTiles; ++m) {
        rows[m].weigh(p, scores[m], key, fired);
        rows[m].rescale(sums[m]);
      }
      mix(sums, scores, stage_at(key) + kValuesAt);
    }
    UNROLL for (int row = 0; row < 2 * P::kRowTiles; ++row) finish(sums[row / 2], rows[row / 2], row % 2, fired);
    p.raise(fired);
  }
};

}  // namespace ingot
