// FlashAttention on mma.sync, with the scores in registers.
//
// A block takes kRows of one head's queries, and kTileColumns of its values' channels; each warp has 16 kRowTiles of
// the queries. The keys and values come in tiles of kKeys. The softmax is online: a row subtracts its running maximum
// from its logits, rescales its sums whenever that grows, and divides them by the total weight at the end. Tiles of
// keys that a mask hides from all of the block's queries are left out.
//
// With kParts, so many blocks divide those keys. Each stores its rows' sums, peaks and totals for the next kernel to
// merge.
//
// Shared memory: [queries][keys, values][the next keys, values]. Rows have 16 spare bytes, which spreads them over the
// banks.
#pragma once

#include "key_spans.cuh"
#include "mma.cuh"
#include "scalar.cuh"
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

  struct Row {
    f32 peak = lowest(), total = 0;  // the total is this thread's share
    bool keeps_nan = false;          // whether probabilities that are NaN would reach the result
  };

  static INLINE f32 lowest() { return __uint_as_float(0xff800000); }
  static INLINE f32 exp(f32 x) { return fast_exp2(x * 1.44269504F); }

  // The order of a tile's keys is free. In this one a thread's scores are of kRun neighbours, so that it loads a bias
  // or a mask in wide accesses. At 2, the keys are in their own order.
  static INLINE u32 key_in_row(u32 row) {
    constexpr u32 kGroup = 4 * P::kRun;
    return row / kGroup * kGroup + row % 8 / 2 * P::kRun + row % kGroup / 8 * 2 + row % 2;
  }

  // Rows from `count` on, and bytes from `width` on, become zero.
  template <int Rows, int RowBytes, bool OfKeys = true>
  static INLINE void stage_rows(u32 to, const T* from, typename P::Index stride, int count, int width) {
    constexpr int kParts = RowBytes / 16;
    UNROLL for (int first = 0; first < Rows * kParts; first += kThreads) {
      const int item = first + threadIdx.x, row = u32(item) / kParts, at = u32(item) % kParts * 16;
      if (first + kThreads > Rows * kParts && row >= Rows) break;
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
    const int count = P::kWholeTiles ? P::kKeys : p.keys() - key;
    const u32 to = base + stage_at(key), column = kColumnTiles > 1 ? first_column : 0;
    stage_rows<P::kKeys, kKeyBytes>(to, p.k(head, key), p.k_stride(), count, P::kDepth * kItemBytes);
    stage_rows<P::kKeys, kValueBytes>(to + kValuesAt, p.v(head, key) + column, p.v_stride(), count,
                                      (P::kColumns - column) * kItemBytes);
    commit_staged();
  }

  // A thread has two rows of each row tile, and in them two neighbours of every 8 columns.
  INLINE u32 query(int row) const {
    return first_query + threadIdx.x / 32 * 16 * P::kRowTiles + row * 8 + threadIdx.x % 32 / 4;
  }
  static INLINE u32 column_of(int item) { return item / 2 * 8 + threadIdx.x % 4 * 2 + item % 2; }
  template <int N>
  static INLINE f32* find(f32 (&sums)[P::kRowTiles][N], int row, int item) {
    return sums[row / 2] + item / 2 * 4 + row % 2 * 2 + item % 2;
  }

  // Turns one row's scores into the weights of its values. Places outside run the programs on a real place.
  INLINE void weigh(Scores& scores, Sums& sums, int index, Row& row, u32 first_key, u32& fired) const {
    constexpr int kItems = P::kKeys / 4, kLanes = P::kKeyLanes;
    const u32 own = min(query(index), p.queries() - 1);
    const auto key = [&](int item) {
      return first_key + (item / P::kRun * 4 + threadIdx.x % 4) * P::kRun + item % P::kRun;
    };
    const auto inside = [&](int item) { return P::kWholeTiles || key(item) < p.keys(); };
    const auto vector = [&](int item) { return inside(item) ? key(item) / kLanes : 0; };

    f32 terms[kItems], peak = row.peak;
    UNROLL for (int item = 0; item < kItems; ++item) terms[item] = *find(scores, index, item);
    UNROLL for (int item = 0; item < kItems; item += kLanes) {
      f32* values = terms + item;
      p.logits(values, inside(item), head, own, vector(item), fired);
      UNROLL for (int i = 0; i < kLanes; ++i) peak = fmaxf(peak, values[i] = inside(item) ? values[i] : lowest());
    }
    UNROLL for (int step = 1; step < 4; step *= 2) peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, step));
    const f32 shift = peak == lowest() ? 0 : peak, scale = exp(row.peak - shift);
    row.peak = peak;
    row.total *= scale;
    UNROLL for (int item = 0; item < P::kTileColumns / 4; ++item) * find(sums, index, item) *= scale;

    UNROLL for (int item = 0; item < kItems; item += kLanes) {
      f32 *values = terms + item, lost[kLanes];
      UNROLL for (int i = 0; i < kLanes; ++i) {
        row.total += values[i] = exp(values[i] - shift);
        lost[i] = __uint_as_float(0x7fffffff);
      }
      p.weights(values, inside(item) && query(index) == own, head, own, vector(item), fired);
      p.weights(lost, false, head, own, vector(item), fired);
      UNROLL for (int i = 0; i < kLanes; ++i) row.keeps_nan |= lost[i] != lost[i];
    }
    UNROLL for (int item = 0; item < kItems; ++item) * find(scores, index, item) = terms[item];
  }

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

  // Parts lie as [head][query][part][the sums, and then these three numbers].
  INLINE void store_part(Sums& sums, int index, float3 numbers) const {
    f32* const to = static_cast<f32*>(p.parts()) +
                    ((i64(head) * p.queries() + query(index)) * P::kParts + blockIdx.x % P::kParts) * P::kPartFloats;
    UNROLL for (int item = 0; item < P::kTileColumns / 4; ++item) {
      if (first_column + column_of(item) < P::kColumns) to[first_column + column_of(item)] = *find(sums, index, item);
    }
    if (first_column + threadIdx.x % 4 == 0) *reinterpret_cast<float3*>(to + P::kColumns) = numbers;
  }

  // A row without a finite largest logit has only NaN for probabilities, which the model may have replaced by zero.
  INLINE void finish(Sums& sums, int index, Row row, u32& fired) const {
    UNROLL for (int step = 1; step < 4; step *= 2) {
      row.total += __shfl_xor_sync(~0U, row.total, step);
      row.keeps_nan |= __shfl_xor_sync(~0U, int(row.keeps_nan), step) != 0;
    }
    if (query(index) >= p.queries()) return;
    const f32 share = __fdividef(1, row.total), lost = __uint_as_float(row.keeps_nan ? 0x7fffffff : 0);
    if constexpr (P::kParts > 1) return store_part(sums, index, {row.peak, row.total, lost});
    UNROLL for (int item = 0; item < P::kTileColumns / 4; item += P::kLanes) {
      f32* values = find(sums, index, item);
      UNROLL for (int i = 0; i < P::kLanes; ++i) values[i] = row.total > 0 ? values[i] * share : lost;
      const u32 column = first_column + column_of(item);
      const bool inside = P::kColumns % P::kTileColumns == 0 || column < P::kColumns;
      p.finish(values, inside, head, query(index), inside ? column / P::kLanes : 0, fired);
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
    Row rows[2 * P::kRowTiles];
    u32 fired = kNoFault;
#pragma unroll 1
    for (u32 key = begin; key < end; key += P::kKeys) {
      await_staged<0>();
      if (P::kStages > 1 && key + P::kKeys < end) stage_keys(key + P::kKeys);
      const u32 keys = base + stage_at(key) + right_row() * kKeyPitch + right_part() * 16;
      Scores scores = {};
      UNROLL for (int at = 0; at < kKeyBytes; at += 32) {
        multiply_tiles<T, kBoth>(
            scores, [&](int m) { return queries + m * 16 * kKeyPitch + at; },
            [&](int n) { return keys + n * kKeyPitch + at; });
      }
      UNROLL for (int row = 0; row < 2 * P::kRowTiles; ++row) weigh(scores, sums, row, rows[row], key, fired);
      mix(sums, scores, stage_at(key) + kValuesAt);
    }
    UNROLL for (int row = 0; row < 2 * P::kRowTiles; ++row) finish(sums, row, rows[row], fired);
    p.raise(fired);
  }
};

}  // namespace ingot
