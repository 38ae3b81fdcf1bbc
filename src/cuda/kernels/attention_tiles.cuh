// The steps of FlashAttention on mma.sync, for so many threads that share their keys and values.
//
// Their shared memory: [queries][stage][keys, values]. Rows have 16 spare bytes, which spreads them over the banks.
#pragma once

#include "mma.cuh"
#include "online_softmax.cuh"
#include "staging.cuh"

namespace ingot {

template <class P, int kThreads, int kRows>
struct AttentionTiles {
  using T = typename P::Element;
  static constexpr int kItemBytes = sizeof(T);
  static constexpr int kColumnTiles = (P::kColumns + P::kTileColumns - 1) / P::kTileColumns;
  static constexpr int kKeyBytes = (P::kDepth * kItemBytes + 31) / 32 * 32, kValueBytes = P::kTileColumns * kItemBytes;
  static constexpr int kKeyPitch = kKeyBytes + 16, kValuePitch = kValueBytes + 16;
  static constexpr int kStagesAt = kRows * kKeyPitch, kValuesAt = P::kKeys * kKeyPitch;
  static constexpr int kStageBytes = kValuesAt + P::kKeys * kValuePitch;
  static constexpr int kBytes = kStagesAt + P::kStages * kStageBytes;

  using Scores = f32[P::kRowTiles][P::kKeys / 2];
  using Sums = f32[P::kRowTiles][P::kTileColumns / 2];

  const P& p;
  const char* memory;
  const u32 base, head, first_column;

  INLINE void stage_queries(u32 first) const {
    stage_rows<kRows, kKeyBytes, false>(base, p.q(head, first), p.q_stride(), p.queries() - first,
                                        P::kDepth * kItemBytes);
  }

  INLINE void stage_keys(u32 key, u32 stage) const {
    const int count = P::kWholeSteps ? P::kKeys : p.keys() - key;
    const u32 to = base + stage_at(stage), column = kColumnTiles > 1 ? first_column : 0;
    stage_rows<P::kKeys, kKeyBytes>(to, p.k(head, key), p.k_stride(), count, P::kDepth * kItemBytes);
    stage_rows<P::kKeys, kValueBytes>(to + kValuesAt, p.v(head, key) + column, p.v_stride(), count,
                                      (P::kColumns - column) * kItemBytes);
    commit_staged();
  }

  // A thread has two neighbours of every 8 columns.
  static INLINE u32 column_of(int item) { return item / 2 * 8 + threadIdx.x % 4 * 2 + item % 2; }

  // Takes a warp's queries, from this row of the staged ones on, through the staged keys from `key` on.
  INLINE void attend(Sums& sums, OnlineSoftmax<P> (&rows)[P::kRowTiles], u32 first_row, u32 key, u32 stage,
                     u32& fired) const {
    const u32 queries = base + (first_row + left_row()) * kKeyPitch + left_part() * 16;
    const u32 keys = base + stage_at(stage) + right_row() * kKeyPitch + right_part() * 16;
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
    mix(sums, scores, stage_at(stage) + kValuesAt);
  }

 private:
  static INLINE u32 stage_at(u32 stage) { return kStagesAt + stage * kStageBytes; }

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
      const int item = first + threadIdx.x % kThreads, row = u32(item) / kParts, at = u32(item) % kParts * 16;
      if (first + kThreads > Count * kParts && row >= Count) break;
      const int source = OfKeys ? key_in_row(row) : row;
      const bool inside = source < count && (width >= RowBytes || at < width);
      stage_part(to + row * (RowBytes + 16) + at, from + (inside ? source * stride + at / kItemBytes : 0),
                 !inside           ? 0
                 : width % 16 == 0 ? 16
                                   : bytes_within(at, width));
    }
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
};

}  // namespace ingot
