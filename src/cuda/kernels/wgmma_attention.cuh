// FlashAttention on wgmma and TMA.
//
// Blocks are persistent. A tile is 64 queries for each of kWarpgroups consumers, by kTileColumns of the values'
// channels. One warp loads its queries, and its keys and values in steps of kKeys; steps that a mask hides from the
// whole tile are left out. A consumer starts the next step's scores and this step's product with V together, and does
// the online softmax while they run. The consumers take turns to start theirs (ping-pong).
//
// Shared memory: [ring of queries][ring of keys][ring of values][barriers][each tile's steps]. An operand lies as
// panels of 64 columns, swizzled over 128 bytes.
#pragma once

#include "async.cuh"
#include "online_softmax.cuh"
#include "wgmma_halves.cuh"

namespace ingot {

template <class P>
class WgmmaAttention {
 public:
  static INLINE void run(const P& p, const TensorMap& q, const TensorMap& k, const TensorMap& v) {
    extern __shared__ __align__(1024) char memory[];
    const WgmmaAttention self{p, reinterpret_cast<int2*>(memory + kStepsAt), shared_address(memory)};
    const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (warp == 0 && is_elected()) {
      UNROLL for (int buffer = 0; buffer < kBuffers; ++buffer) {
        init_barrier(self.full(buffer), 1);
        init_barrier(self.empty(buffer), 4 * P::kWarpgroups);
      }
      publish_shared();
    }
    if (threadIdx.x == 32) prefetch(q), prefetch(k), prefetch(v);
    __syncthreads();
    if (warp >= 4 * P::kWarpgroups) {
      if constexpr (P::kRegisters > 0) lower_registers<P::kFeederRegisters>();
      if (warp == 4 * P::kWarpgroups) self.feed(q, k, v);
    } else {
      if constexpr (P::kRegisters > 0) raise_registers<P::kRegisters>();
      wait_for_inputs();
      self.consume(warp / 4);
    }
  }

  const P& p;
  int2* const steps;  // the first and the end, for each stage of queries
  const u32 base;

 private:
  using T = typename P::Element;
  using Order = Turns<P::kWarpgroups, 128>;
  static constexpr int kQueries = 64 * P::kWarpgroups, kKeys = P::kKeys;
  static constexpr int kColumnTiles = (P::kColumns + P::kTileColumns - 1) / P::kTileColumns;
  static constexpr int kKeyPanels = (P::kDepth + 63) / 64, kValuePanels = (P::kTileColumns + 63) / 64;
  static constexpr int kQueryBytes = kKeyPanels * kQueries * 128, kKeyBytes = kKeyPanels * kKeys * 128;
  static constexpr int kValueBytes = kValuePanels * kKeys * 128;
  static constexpr int kKeysAt = P::kQueryStages * kQueryBytes, kValuesAt = kKeysAt + P::kStages * kKeyBytes;
  static constexpr int kBarriersAt = kValuesAt + P::kStages * kValueBytes;
  // Buffers are numbered in the order of their memory.
  static constexpr int kFirstKeys = P::kQueryStages, kFirstValues = kFirstKeys + P::kStages;
  static constexpr int kBuffers = kFirstValues + P::kStages, kStepsAt = kBarriersAt + 16 * kBuffers;
  static_assert(kStepsAt + 8 * P::kQueryStages <= P::kSharedBytes);

  INLINE u32 full(u32 buffer) const { return base + kBarriersAt + 16 * buffer; }
  INLINE u32 empty(u32 buffer) const { return full(buffer) + 8; }

  struct Tile {
    u32 head, query, column;
  };

  INLINE u32 query_tiles() const { return (p.queries() + kQueries - 1) / kQueries; }
  INLINE u32 tiles() const { return p.heads() * query_tiles() * kColumnTiles; }

  // A causal mask leaves the last queries the most keys. So a head's tiles alternate between its two ends, and a block
  // takes such a pair at a time. Where that would leave blocks without a pair, the longest tiles of all heads come
  // first, and the rest are dealt in reverse.
  INLINE bool is_longest_first() const { return P::kSpansVary && tiles() < 2 * gridDim.x; }
  INLINE u32 nth_tile(u32 round) const {
    if (!P::kSpansVary) return round * gridDim.x + blockIdx.x;
    if (is_longest_first()) return round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    return (round / 2 * gridDim.x + blockIdx.x) * 2 + round % 2;
  }
  INLINE Tile tile(u32 number) const {
    const u32 rows = number / kColumnTiles, place = rows % query_tiles();
    const u32 column = number % kColumnTiles * P::kTileColumns;
    if (is_longest_first()) return {rows % p.heads(), (query_tiles() - 1 - rows / p.heads()) * kQueries, column};
    const u32 query_tile = !P::kSpansVary ? place : place % 2 ? place / 2 : query_tiles() - 1 - place / 2;
    return {rows / query_tiles(), query_tile * kQueries, column};
  }

  template <int Panels, int Rows>
  INLINE void load(u32 buffer, u32 to, const TensorMap& map, int column, int row, int3 matrix) const {
    expect_bytes(full(buffer), Panels * Rows * 128);
    UNROLL for (int panel = 0; panel < Panels; ++panel) {
      copy_matrix_rows(to + panel * Rows * 128, map, column + panel * 64, row, matrix, full(buffer));
    }
  }

  // A step's values are needed one step after its keys.
  INLINE void feed(const TensorMap& q, const TensorMap& k, const TensorMap& v) const {
    Ring<P::kQueryStages> queries;
    Ring<P::kStages> keys, values;
#pragma unroll 1
    for (u32 round = 0; nth_tile(round) < tiles(); ++round, queries.advance()) {
      const Tile t = tile(nth_tile(round));
      if (round == 0) wait_for_inputs();
      const KeySpan span = span_of_queries<kQueries>(p, t.head, t.query);
      const int first = u32(span.begin) / kKeys, end = u32(span.end + kKeys - 1) / kKeys;
      if (is_elected()) {
#pragma unroll 1
        for (int step = first; step <= end; ++step) {
          if (step < end) {
            await(empty(kFirstKeys + keys.stage), keys.phase ^ 1);
            load<kKeyPanels, kKeys>(kFirstKeys + keys.stage, base + kKeysAt + keys.stage * kKeyBytes, k, 0,
                                    step * kKeys, p.k(t.head));
            keys.advance();
          }
          if (step == first) {
            await(empty(queries.stage), queries.phase ^ 1);
            steps[queries.stage] = {first, end};
            load<kKeyPanels, kQueries>(queries.stage, base + queries.stage * kQueryBytes, q, 0, t.query, p.q(t.head));
          } else {
            await(empty(kFirstValues + values.stage), values.phase ^ 1);
            load<kValuePanels, kKeys>(kFirstValues + values.stage, base + kValuesAt + values.stage * kValueBytes, v,
                                      t.column, (step - 1) * kKeys, p.v(t.head));
            values.advance();
          }
        }
      }
      __syncwarp();
    }
  }

  using Rows = OnlineSoftmax<P>;
  using Scores = typename Rows::Scores;
  using Sums = f32[P::kTileColumns / 2];
  using Weights = u32[kKeys / 4];

  INLINE void start_scores(Scores& scores, int warpgroup, u32 query_stage, u32 key_stage) const {
    const Descriptor a = swizzled_rows<128>(base + query_stage * kQueryBytes + warpgroup * 64 * 128);
    const Descriptor b = swizzled_rows<128>(base + kKeysAt + key_stage * kKeyBytes);
    begin_multiplies();
    UNROLL for (int k = 0; k < (P::kDepth + 15) / 16; ++k) {
      multiply_halves<T, kKeys>(scores, a + k / 4 * kQueries * 8 + k % 4 * 2, b + k / 4 * kKeys * 8 + k % 4 * 2, k > 0);
    }
    commit_multiplies();
  }

  INLINE void start_sums(Sums& sums, const Weights& weights, u32 stage) const {
    const Descriptor b = panels(base + kValuesAt + stage * kValueBytes, kKeys);
    begin_multiplies();
    UNROLL for (int k = 0; k < kKeys / 16; ++k)
        multiply_fragment<T, P::kTileColumns>(sums, weights + 4 * k, b + k * 128);
    commit_multiplies();
  }

  // Neighbouring threads swap halves, so that each has four neighbouring columns and a warp writes whole sectors.
  INLINE void finish(Sums& sums, const Rows& rows, u32 first_column, u32& fired) const {
    const bool is_odd = threadIdx.x % 2;
    UNROLL for (int r = 0; r < 2; ++r) {
      const auto row = rows.outcome(p, r);
      const f32 share = __fdividef(1, row.total);
      UNROLL for (int i = 0; i < P::kTileColumns / 4; i += 4) {
        f32 values[4];
        UNROLL for (int k = 0; k < 2; ++k) {
          const f32 low = row_item(sums, r, i + k), high = row_item(sums, r, i + 2 + k);
          const f32 other = __shfl_xor_sync(~0U, is_odd ? low : high, 1);
          values[k] = is_odd ? other : low, values[2 + k] = is_odd ? high : other;
        }
        UNROLL for (f32& value : values) value = row.total > 0 ? value * share : row.lost;
        UNROLL for (int k = 0; k < 4; k += P::kLanes) {
          const u32 column = first_column + 4 * i + is_odd * 8 + threadIdx.x % 4 / 2 * 4 + k;
          const bool inside = P::kColumns % P::kTileColumns == 0 || column < P::kColumns;
          p.finish(values + k, inside && rows.is_real(p, r), rows.head, rows.real_query(p, r),
                   inside ? column / P::kLanes : 0, fired);
        }
      }
    }
  }

  INLINE void consume(int warpgroup) const {
    const u32 reports = threadIdx.x % 32 == 0 ? ~0U : 0;
    Ring<P::kQueryStages> queries;
    Ring<P::kStages> keys, values;
    u32 fired = kNoFault;
    if (warpgroup == P::kWarpgroups - 1) Order::pass(warpgroup);
#pragma unroll 1
    for (u32 round = 0; nth_tile(round) < tiles(); ++round, queries.advance()) {
      const Tile t = tile(nth_tile(round));
      Rows rows = Rows::start(p, t.head, t.query + threadIdx.x / 32 * 16);
      Scores scores;
      Weights weights;
      Sums sums = {};
      const auto take_scores = [&](int step) {
        hold(scores);
        arrive(empty(kFirstKeys + keys.stage) & reports);
        keys.advance();
        __builtin_assume(u32(step) < (1U << 30) / kKeys);  // lets equal addresses of a bias be seen as such
        rows.weigh(p, scores, step * kKeys, fired);
      };
      const auto narrow_scores = [&] {
        UNROLL for (int i = 0; i < kKeys / 4; ++i) weights[i] = narrow_pair<T>(scores[2 * i], scores[2 * i + 1]);
      };
      const auto start_values = [&] {
        await(full(kFirstValues + values.stage), values.phase);
        start_sums(sums, weights, values.stage);
      };
      const auto finish_values = [&] {
        await_multiplies<0>();
        hold(sums);
        arrive(empty(kFirstValues + values.stage) & reports);
        values.advance();
      };

      await(full(queries.stage), queries.phase);
      const int first = P::kHasSpans ? __shfl_sync(~0U, steps[queries.stage].x, 0) : 0;
      const int end = P::kHasSpans ? __shfl_sync(~0U, steps[queries.stage].y, 0) : (p.keys() + kKeys - 1) / kKeys;
      await(full(kFirstKeys + keys.stage), keys.phase);
      start_scores(scores, warpgroup, queries.stage, keys.stage);
      await_multiplies<0>();
      take_scores(first);
      narrow_scores();
#pragma unroll 1
      for (int step = first + 1; step < end; ++step) {
        await(full(kFirstKeys + keys.stage), keys.phase);
        Order::wait(warpgroup);
        start_scores(scores, warpgroup, queries.stage, keys.stage);
        start_values();
        Order::pass(warpgroup);
        await_multiplies<1>();
        take_scores(step);
        finish_values();
        narrow_scores();
        rows.rescale(sums);
      }
      arrive(empty(queries.stage) & reports);
      start_values();
      finish_values();
      finish(sums, rows, t.column, fired);
    }
    p.raise(fired);
  }
};

}  // namespace ingot
