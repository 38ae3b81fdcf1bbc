// FlashAttention's online softmax, for the 16 queries of one tensor-core tile. A row subtracts its running maximum from
// its logits, rescales its sums whenever that grows, and divides them by the total weight at the end.
//
// A thread has two rows, 8 apart. Of each step of kKeys it has runs of kRun neighbouring keys, which the four threads
// of a row take in turn.
#pragma once

#include "key_spans.cuh"
#include "scalar.cuh"

namespace ingot {

// A thread's i-th element of one of its rows, among a tile's scores or sums.
template <int N>
INLINE f32& row_item(f32 (&all)[N], int row, int i) {
  return all[i / 2 * 4 + row * 2 + i % 2];
}

template <class P>
struct OnlineSoftmax {
  static constexpr int kItems = P::kKeys / 4;  // of a row, in one thread
  using Scores = f32[2 * kItems];

  u32 head, query;  // of the first row
  int begin[2], end[2];
  bool is_biased;                    // whether any row of the warp needs the printed logits, and not just a scale
  f32 peak[2], total[2], factor[2];  // the total is this thread's share, and the factor rescales earlier sums
  bool keeps_nan[2];                 // whether probabilities that are NaN would reach the result
  typename P::Periodic periodic[2][kItems / P::kKeyLanes];  // what the logits load alike in each step

  static INLINE OnlineSoftmax start(const P& p, u32 head, u32 first_query) {
    OnlineSoftmax rows{head, first_query + threadIdx.x % 32 / 4};
    UNROLL for (int r = 0; r < 2; ++r) {
      const KeySpan span = p.span(head, rows.real_query(p, r));
      rows.begin[r] = span.begin, rows.end[r] = span.end, rows.peak[r] = lowest();
      rows.is_biased |= span.biased != 0;
      UNROLL for (int i = 0; i < kItems; i += P::kKeyLanes)
          p.fetch_periodic(rows.periodic[r][i / P::kKeyLanes], head, rows.real_query(p, r), key_of(i) / P::kKeyLanes);
    }
    rows.is_biased = P::kMayBeBiased && (!P::kHasSpans || __any_sync(~0U, rows.is_biased));
    return rows;
  }

  // The last query stands in for the rows past it.
  INLINE u32 real_query(const P& p, int r) const { return min(query + 8 * r, p.queries() - 1); }
  INLINE bool is_real(const P& p, int r) const { return real_query(p, r) == query + 8 * r; }

  // Turns a step's scores into the weights of its values.
  INLINE void weigh(const P& p, Scores& scores, int first_key, u32& fired) {
    // One multiply-add scales a logit and subtracts the peak. Beyond this, the scaled peak's rounding would show.
    constexpr f32 kLargeShift = 65536;
    make_logits(p, scores, first_key, fired);
    const f32 scale = 1.44269504F * logit_scale(p);
    f32 peaks[2], shifts[2];
    UNROLL for (int r = 0; r < 2; ++r) {
      f32 most = peak[r];
      UNROLL for (int i = 0; i < kItems; ++i) most = fmaxf(most, row_item(scores, r, i));
      UNROLL for (int step = 1; step < 4; step *= 2) most = fmaxf(most, __shfl_xor_sync(~0U, most, step));
      peaks[r] = most == lowest() ? 0 : most;
      shifts[r] = peaks[r] * scale;
      factor[r] = fast_exp2((peak[r] - peaks[r]) * scale);
      peak[r] = most;
      total[r] *= factor[r];
    }
    if (__any_sync(~0U, fmaxf(fabsf(shifts[0]), fabsf(shifts[1])) > kLargeShift)) {
      UNROLL for (int i = 0; i < 2 * kItems; ++i) scores[i] -= peaks[i / 2 % 2];
      shifts[0] = shifts[1] = 0;
    }
    UNROLL for (int i = 0; i < 2 * kItems; ++i) {
      total[i / 2 % 2] += scores[i] = fast_exp2(scores[i] * scale - shifts[i / 2 % 2]);
    }
    if constexpr (!P::kPlainWeights) {
      UNROLL for (int r = 0; r < 2; ++r) {
        for_each_vector(p, scores, r, first_key, [&](f32* values, bool live, u32 own, u32 vector) {
          p.weights(values, live, head, own, vector, fired);
          keeps_nan[r] |= passes_nan(p, head, own, vector);
        });
      }
    }
  }

  // Brings the sums of earlier steps to the last one's peak.
  template <int N>
  INLINE void rescale(f32 (&sums)[N]) const {
    UNROLL for (int i = 0; i < N; ++i) sums[i] *= factor[i / 2 % 2];
  }

  // A row without a finite largest logit has no total, and only NaN for probabilities. Its result is then `lost`:
  // NaN, or zero if the model replaces those.
  struct Outcome {
    f32 largest_logit, total, lost;
  };

  // The whole warp calls it.
  INLINE Outcome outcome(const P& p, int r) const {
    f32 all = total[r];
    int is_lost = P::kPlainWeights ? passes_nan(p, 0, 0, 0) : keeps_nan[r];
    UNROLL for (int step = 1; step < 4; step *= 2) {
      all += __shfl_xor_sync(~0U, all, step);
      if (!P::kPlainWeights) is_lost |= __shfl_xor_sync(~0U, is_lost, step);
    }
    return {peak[r] * logit_scale(p), all, is_lost ? not_a_number() : 0};
  }

 private:
  static INLINE f32 lowest() { return __uint_as_float(0xff800000); }
  static INLINE f32 not_a_number() { return __uint_as_float(0x7fffffff); }
  static INLINE u32 key_of(int i) { return i / P::kRun * 4 * P::kRun + threadIdx.x % 4 * P::kRun + i % P::kRun; }
  INLINE f32 logit_scale(const P& p) const { return is_biased ? 1 : p.scale(); }

  // Calls `program(values, live, query, vector)` on each of a row's vectors. Places outside stand in for a real one.
  template <class Program>
  INLINE void for_each_vector(const P& p, Scores& scores, int r, u32 first_key, Program program) const {
    UNROLL for (int i = 0; i < kItems; i += P::kKeyLanes) {
      const u32 key = first_key + key_of(i);
      const bool inside = P::kWholeSteps || key < p.keys();
      f32 values[P::kKeyLanes];
      UNROLL for (int k = 0; k < P::kKeyLanes; ++k) values[k] = row_item(scores, r, i + k);
      program(values, inside && is_real(p, r), real_query(p, r), inside ? key / P::kKeyLanes : 0);
      UNROLL for (int k = 0; k < P::kKeyLanes; ++k) row_item(scores, r, i + k) = values[k];
    }
  }

  INLINE void make_logits(const P& p, Scores& scores, int first_key, u32& fired) const {
    if (is_biased) {
      UNROLL for (int r = 0; r < 2; ++r) {
        const auto* fetched = periodic[r];
        for_each_vector(p, scores, r, first_key, [&](f32* values, bool live, u32 own, u32 vector) {
          p.logits(values, *fetched++, live, head, own, vector, fired);
        });
      }
    }
    if (P::kWholeSteps && !P::kHasSpans) return;
    const bool is_edge = max(begin[0], begin[1]) > first_key || min(end[0], end[1]) < first_key + P::kKeys;
    if (!(P::kHasSpans ? __any_sync(~0U, is_edge) : is_edge)) return;
    UNROLL for (int r = 0; r < 2; ++r) {
      const u32 before = first_key - begin[r], count = end[r] - begin[r];
      UNROLL for (int i = 0; i < kItems; ++i) {
        if (before + key_of(i) >= count) row_item(scores, r, i) = lowest();
      }
    }
  }

  static INLINE bool passes_nan(const P& p, u32 head, u32 query, u32 vector) {
    f32 lost[P::kKeyLanes];
    UNROLL for (f32& value : lost) value = not_a_number();
    u32 unused = kNoFault;
    p.weights(lost, false, head, query, vector, unused);
    bool any = false;
    UNROLL for (const f32 value : lost) any |= value != value;
    return any;
  }
};

}  // namespace ingot
