// Attention of few queries over many keys (split-KV), as in decoding, where the query heads of a group are the rows.
//
// A block takes up to 16 queries of one head. Its kWarps warps take tiles of kKeys in turn, each with its own ring of
// kStages, and then merge their sums by their peaks and totals. More blocks can share the keys in two ways. A cluster
// of kCluster deals the queries to its blocks, and each merges what the others send it. kParts store their sums for the
// next kernel.
//
// Shared memory: [warp][its tiles, and in the end its rows][the cluster's rows][their barrier]. A row is a query's sums
// and then its outcome.
#pragma once

#include "async.cuh"
#include "attention_tiles.cuh"

namespace ingot {

template <class P>
class DecodingAttention {
 public:
  static INLINE void run(const P& p) {
    extern __shared__ __align__(128) char memory[];
    if constexpr (P::kRunsAhead) let_next_start();
    const u32 across = (p.queries() + 15) / 16, tile = blockIdx.x / kBlocks;
    const DecodingAttention attention{p, memory, shared_address(memory), tile / across, tile % across * 16};
    if constexpr (P::kCluster > 1) {
      if (threadIdx.x == 0) attention.expect_rows();
      sync_cluster();
    }
    wait_for_inputs();
    u32 fired = kNoFault;
    attention.attend(fired);
    __syncthreads();
    attention.merge(fired);
    p.raise(fired);
  }

  const P& p;
  char* memory;
  const u32 base, head, first_query;

 private:
  using Tiles = AttentionTiles<P, 32, 16>;
  using Rows = OnlineSoftmax<P>;
  static constexpr int kBlocks = P::kCluster * P::kParts, kThreads = 32 * P::kWarps;
  static constexpr int kKeyStep = kBlocks * P::kWarps * P::kKeys;
  static constexpr int kQuads = P::kTileColumns / 4, kRowBytes = 16 * (kQuads + 1);
  static constexpr int kWarpBytes = Tiles::kBytes > 16 * kRowBytes ? Tiles::kBytes : 16 * kRowBytes;
  static constexpr int kClusterAt = P::kWarps * kWarpBytes;
  static constexpr int kBarrierAt = kClusterAt + (P::kCluster > 1 ? 16 * kRowBytes : 0);
  static_assert(kBarrierAt + 8 <= P::kSharedBytes && 16 % P::kCluster == 0);

  // Four columns of a row.
  struct Quad {
    f32 sums[4], outcome[4];  // the latter as Rows::Outcome
  };

  static INLINE u32 rank() { return blockIdx.x % kBlocks; }
  // Few keys go to all blocks rather than to all warps of the first.
  static INLINE u32 first_key() { return (threadIdx.x / 32 * kBlocks + rank()) * P::kKeys; }
  INLINE u32 queries() const { return min(p.queries() - first_query, 16U); }
  INLINE u32 own_queries() const { return (queries() + P::kCluster - 1 - rank()) / P::kCluster; }

  INLINE void expect_rows() const {
    init_barrier(base + kBarrierAt, 1);
    expect_bytes(base + kBarrierAt, own_queries() * P::kCluster * kRowBytes);
  }

  INLINE void attend(u32& fired) const {
    const u32 own = threadIdx.x / 32 * kWarpBytes;
    const Tiles tiles{p, memory + own, base + own, head, 0};
    tiles.stage_queries(first_query);
    const KeySpan span = span_of_queries<16>(p, head, first_query);
    const u32 begin = u32(span.begin) / P::kKeys * P::kKeys + first_key(), end = span.end;
    UNROLL for (int stage = 0; stage < P::kStages; ++stage) begin + stage* kKeyStep < end
        ? tiles.stage_keys(begin + stage * kKeyStep, stage)
        : commit_staged();
    typename Tiles::Sums sums = {};
    Rows rows[1] = {Rows::start(p, head, first_query)};
    Ring<P::kStages> ring;
#pragma unroll 1
    for (u32 key = begin; key < end; key += kKeyStep, ring.advance()) {
      await_staged_in_warp<P::kStages - 1>();
      tiles.attend(sums, rows, 0, key, ring.stage, fired);
      __syncwarp();
      const u32 next = key + P::kStages * kKeyStep;
      next < end ? tiles.stage_keys(next, ring.stage) : commit_staged();
    }
    await_staged_in_warp<0>();
    UNROLL for (int r = 0; r < 2; ++r) {
      const auto outcome = rows[0].outcome(p, r);
      if (!rows[0].is_real(p, r)) continue;
      f32* const row = reinterpret_cast<f32*>(memory + own + (threadIdx.x % 32 / 4 + 8 * r) * kRowBytes);
      UNROLL for (int item = 0; item < kQuads; item += 2) {
        *reinterpret_cast<float2*>(row + Tiles::column_of(item)) = {row_item(sums[0], r, item),
                                                                    row_item(sums[0], r, item + 1)};
      }
      if (threadIdx.x % 4 == 0)
        *reinterpret_cast<float4*>(row + P::kTileColumns) = {outcome.largest_logit, outcome.total, outcome.lost, 0};
    }
  }

  // So many rows, `pitch` bytes apart, brought to their common peak and added.
  template <int Count>
  INLINE Quad merged(u32 first, u32 pitch, u32 quad) const {
    const auto part = [&](int k, u32 at) { return *reinterpret_cast<float4*>(memory + first + k * pitch + 16 * at); };
    f32 peak = part(0, kQuads).x;
    UNROLL for (int k = 1; k < Count; ++k) peak = fmaxf(peak, part(k, kQuads).x);
    Quad all{{}, {peak}};
    const f32 shift = peak == __uint_as_float(0xff800000) ? 0 : peak;
    UNROLL for (int k = 0; k < Count; ++k) {
      const float4 outcome = part(k, kQuads), sums = part(k, quad);
      const f32 factor = fast_exp2((outcome.x - shift) * 1.44269504F);
      all.sums[0] += sums.x * factor, all.sums[1] += sums.y * factor;
      all.sums[2] += sums.z * factor, all.sums[3] += sums.w * factor;
      all.outcome[1] += outcome.y * factor, all.outcome[2] += outcome.z;
    }
    return all;
  }

  INLINE void finish(Quad all, u32 query, u32 quad, u32& fired) const {
    if constexpr (P::kParts > 1) {
      f32* const to =
          static_cast<f32*>(p.parts()) + ((i64(head) * p.queries() + query) * P::kParts + rank()) * P::kPartFloats;
      UNROLL for (int i = 0; i < 4; ++i) {
        if (4 * quad + i < P::kColumns) to[4 * quad + i] = all.sums[i];
        if (quad == 0 && i < 3) to[P::kColumns + i] = all.outcome[i];
      }
    } else {
      const f32 share = __fdividef(1, all.outcome[1]);
      UNROLL for (f32& sum : all.sums) sum = all.outcome[1] > 0 ? sum * share : all.outcome[2];
      UNROLL for (int i = 0; i < 4; i += P::kLanes) {
        const bool inside = 4 * quad + i < P::kColumns;
        p.finish(all.sums + i, inside, head, query, inside ? (4 * quad + i) / P::kLanes : 0, fired);
      }
    }
  }

  // A cluster's rows lie as [the block's own query][sender].
  INLINE void merge(u32& fired) const {
#pragma unroll 1
    for (u32 item = threadIdx.x; item < queries() * kQuads; item += kThreads) {
      const u32 query = item / kQuads, quad = item % kQuads;
      const Quad all = merged<P::kWarps>(query * kRowBytes, kWarpBytes, quad);
      if constexpr (P::kCluster > 1) {
        const u32 owner = query % P::kCluster, barrier = in_block(base + kBarrierAt, owner);
        const u32 to = in_block(base + kClusterAt + (query - owner + rank()) * kRowBytes, owner);
        send_four(to + 16 * quad, all.sums, barrier);
        if (quad == 0) send_four(to + 16 * kQuads, all.outcome, barrier);
      } else {
        finish(all, first_query + query, quad, fired);
      }
    }
    if constexpr (P::kCluster > 1) {
#pragma unroll 1
      for (u32 item = threadIdx.x; item < own_queries() * kQuads; item += kThreads) {
        const u32 first = item / kQuads * P::kCluster, quad = item % kQuads;
        await(base + kBarrierAt, 0);
        finish(merged<P::kCluster>(kClusterAt + first * kRowBytes, kRowBytes, quad), first_query + first + rank(), quad,
               fired);
      }
    }
  }
};

}  // namespace ingot
