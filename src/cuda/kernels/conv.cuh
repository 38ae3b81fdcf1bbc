// Convolution and matrix product on wgmma: rows are output pixels, columns are output channels.
//
// A tile is kRows positions by kTileColumns channels. K runs in groups of one kRowBytes chunk of input channels and
// one tap of the outer axes; TMA gathers each group's rows and fills the padding with zeros. The last
// kHaloAxes axes are walked with their padding in line, so each of their taps is the same rows from another start, and
// is not loaded again. Positions that fall on that padding are computed and dropped.
//
// The pipeline is the mainloop of gemm.cuh, and one warp feeds each of its rings. Blocks are persistent. With split-K,
// a cluster divides one tile's K and its blocks send each other their sums, which are added in a fixed order. With
// multicast, a cluster takes tiles that lie below one another. Tiles go column by column through bands of kBand
// clusters' rows, so that weights too large for L2 are read from memory once for each band.
//
// With kStreamK, the tiles of a last wave that would leave half of the blocks idle are divided along K. Their sums meet
// in global memory, where the last warp to arrive adds them in a fixed order, so no block waits for another.
//
// Shared memory: [the mainloop's, with the partial sums as its scratch][their barrier].
#pragma once

#include "epilogue.cuh"
#include "gemm.cuh"

namespace ingot {

template <class P>
class Conv {
 public:
  static INLINE void run(const P& p, const TensorMap& map) {
    extern __shared__ __align__(1024) char memory[];
    // Without the shuffle, ptxas would read the block's rank again for each use of the address.
    const Conv conv{p, memory, __shfl_sync(~0U, shared_address(memory), 0)};
    const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (warp == 0 && is_elected()) conv.init_barriers();
    if (warp == kAllWarps && is_elected()) prefetch(map);
    P::kSplitK* P::kMulticast > 1 ? sync_cluster() : __syncthreads();

    if (warp < kAllWarps) {
      if constexpr (P::kRegisters > 0) raise_registers<P::kRegisters>();
      conv.consume(warp / kWarps, warp % kWarps);
    } else {
      if constexpr (P::kRegisters > 0) lower_registers<kFeederRegisters>();
      if (!is_elected()) return;
      if (warp == kAllWarps + 1) conv.feed_weights();
      if (warp - kAllWarps < Loop::kInputRings) conv.feed_inputs(map, warp - kAllWarps);
    }
  }

  const P& p;
  const char* memory;
  const u32 base;

 private:
  static constexpr int kWarps = 4 * P::kWarpgroups, kAllWarps = kWarps * P::kConsumers;
  static constexpr int kRows = 64 * P::kWarpgroups * P::kRowTiles;
  static constexpr int kOutputs = P::kTileColumns / P::kSums;  // in a row of a tile
  static constexpr int kColumnTiles = (P::kColumns + kOutputs - 1) / kOutputs;
  static constexpr int kShifts = (P::kHaloAxes > 1 ? P::taps(1) : 1) * (P::kHaloAxes > 0 ? P::taps(2) : 1);
  static constexpr int kLoadedTaps = P::taps(0) * P::taps(1) * P::taps(2) / kShifts;
  static constexpr int kGroups = P::kChunks * kLoadedTaps;

  static constexpr int kFeederRegisters = 504 - 2 * P::kRegisters;  // three warpgroups start with 168 each
  static constexpr int kPartialBytes = P::kSplitK > 1 ? kRows* P::kTileColumns * 4 : 0;

  using Loop = Mainloop<P, kShifts, kPartialBytes>;
  using Sums = typename Loop::Sums;
  static constexpr int kPartialsAt = Loop::kScratchAt, kTapBytes = Loop::kTapBytes;
  static_assert(Loop::kSharedBytes + 8 <= P::kSharedBytes);

  // A unit is one warp's 8 rows by 32 outputs. Each warp computes kUnits of them, and finishes up to kSlots.
  static constexpr int kStrips = 2 * P::kRowTiles, kUnits = kStrips * kOutputs / 32;
  static constexpr int kOwnedUnits = kWarps * kUnits / P::kSplitK, kSlots = (kOwnedUnits + kWarps - 1) / kWarps;
  static constexpr int kAhead = P::kFetchAhead < kSlots ? P::kFetchAhead : kSlots;
  // The largest tiles start with few registers to fetch into, and each finished slot frees those of its sums.
  static constexpr int kFetchesPerSlot = P::kRegisters > 0 ? 2 : 1;
  static_assert(kWarps * kUnits % P::kSplitK == 0 && (P::kSums == 1 || P::kSplitK == 1));

  INLINE Loop loop() const { return {base}; }
  INLINE u32 partials_full() const { return base + Loop::kSharedBytes; }

  INLINE int positions() const { return p.images() * p.walked(0) * p.walked(1) * p.walked(2); }
  INLINE u32 row_tiles() const { return u32(positions() + kRows - 1) / kRows; }
  INLINE u32 cluster_rows() const { return (row_tiles() + P::kMulticast - 1) / P::kMulticast; }
  INLINE u32 tiles() const { return cluster_rows() * P::kMulticast * kColumnTiles; }
  // The row-major number of the tile that comes at this place in the order. It may lie below the last row.
  INLINE u32 tile_at(u32 place) const {
    if constexpr (P::kMulticast * P::kBand == 1) return place;
    const u32 cluster = place / P::kMulticast, first = cluster / (P::kBand * kColumnTiles) * P::kBand;
    const u32 rest = cluster - first * kColumnTiles, count = P::kBand > 1 ? min(P::kBand, cluster_rows() - first) : 1;
    return ((first + rest % count) * P::kMulticast + place % P::kMulticast) * kColumnTiles + rest / count;
  }
  // A block's places count the whole tiles, and then the divided ones part by part.
  INLINE u32 divided_tiles() const {
    if constexpr (P::kStreamK) return p.stream_k(0);
    return 0;
  }
  INLINE u32 parts() const {
    if constexpr (P::kStreamK) return p.stream_k(1);
    return 1;
  }
  INLINE u32 whole_tiles() const { return tiles() - divided_tiles(); }
  INLINE u32 places() const { return whole_tiles() + divided_tiles() * parts(); }

  struct Work {
    u32 tile, first_group, end_group;
  };

  INLINE Work work_at(u32 place) const {
    if (!P::kStreamK || place < whole_tiles()) return {tile_at(place), first_group(rank()), first_group(rank() + 1)};
    const u32 part = (place - whole_tiles()) / max(divided_tiles(), 1);
    return {tile_at(place - part * divided_tiles()), part * kGroups / parts(), (part + 1) * kGroups / parts()};
  }
  static INLINE u32 rank() { return blockIdx.x % P::kSplitK; }
  static INLINE u32 first_tile(int consumer) { return blockIdx.x / P::kSplitK + consumer * gridDim.x; }
  static INLINE u32 tile_step() { return gridDim.x * P::kConsumers; }
  static INLINE u32 feeding_step() { return gridDim.x * Loop::kInputRings; }
  static INLINE u32 first_group(u32 rank) { return rank * kGroups / P::kSplitK; }

  INLINE void init_barriers() const {
    loop().init_barriers();
    if constexpr (P::kSplitK > 1) {
      init_barrier(partials_full(), 1);
      expect_bytes(partials_full(), kPartialBytes);
    }
    publish_shared();
  }

  INLINE void feed_weights() const {
    typename Loop::WeightRing ring;
    constexpr u32 kOwnBytes = kTapBytes / P::kMulticast;
    const u32 own = blockIdx.x % P::kMulticast * kOwnBytes;
    for (u32 next = first_tile(0); next < places(); next += feeding_step()) {
      const Work work = work_at(next);
      const char* columns = static_cast<const char*>(p.weights()) + work.tile % kColumnTiles * kTapBytes + own;
      const int end = work.end_group * kShifts;
#pragma unroll 1
      for (int tap = work.first_group * kShifts; tap < end; tap += P::kStageTaps, ring.advance()) {
        loop().load_weights(ring, [&](u32 to, u32 barrier) {
          UNROLL for (int i = 0; i < P::kStageTaps; ++i) {
            const char* from = columns + i64(tap + i) * P::kPackedColumns * P::kRowBytes;
            if constexpr (P::kMulticast > 1) {
              multicast_bytes<P::kMulticast>(to + i * kTapBytes + own, from, kOwnBytes, barrier);
            } else {
              copy_bytes(to + i * kTapBytes, from, kTapBytes, barrier);
            }
          }
        });
      }
      if (P::kResident) break;
    }
    loop().drain_weights(ring);
  }

  // It waits for the previous kernel as late as it can, since what follows that wait adds to every layer's latency.
  INLINE void feed_inputs(const TensorMap& map, int consumer) const {
    typename Loop::InputRing ring;
    bool has_waited = false;
    for (u32 next = first_tile(consumer); next < places(); next += feeding_step()) {
      const Work work = work_at(next);
      const u32 tile = work.tile, row_tile = tile / kColumnTiles;
      const u32 position = (P::kMulticast > 1 ? min(row_tile, row_tiles() - 1) : row_tile) * kRows;
      const u32 first_channel = P::first_channel(tile % kColumnTiles * P::kTileColumns);
      u32 image = position;
      int at[3];
      UNROLL for (int axis = 2; axis >= 0; image /= p.walked(axis--)) {
        at[axis] = int(image % p.walked(axis)) * P::stride(axis) - P::before(axis);
      }
#pragma unroll 1
      for (u32 group = work.first_group; group < work.end_group; ++group, ring.advance()) {
        const int channel = first_channel + group / kLoadedTaps * (P::kRowBytes / sizeof(typename P::Element));
        u32 tap = group % kLoadedTaps * kShifts;
        u16 offset[3];
        UNROLL for (int axis = 2; axis >= 0; tap /= P::taps(axis--)) offset[axis] =
            tap % P::taps(axis) * P::dilation(axis);
        loop().load_input(consumer, ring, [&](u32 to, u32 barrier) {
          if (!has_waited) wait_for_inputs();
          has_waited = true;
          if constexpr (P::kRank == 0) {
            copy_rows(to, map, channel, position, barrier);
          } else {
            copy_pixels<P::kRank>(to, map, channel, image, at, offset, barrier);
          }
        });
      }
    }
  }

  struct Place {
    int row, column;
  };

  // Where this thread's part of a warp's slot lies in the output.
  INLINE Place place(u32 tile, u32 warp, int slot) const {
    const u32 owned = slot * kWarps + warp, dealt = owned * P::kSplitK + rank(), lane = threadIdx.x % 32;
    const u32 source = P::kSplitK > 1 ? dealt / kUnits : warp, unit = P::kSplitK > 1 ? dealt % kUnits : slot;
    const u32 strip = unit % kStrips;
    const u32 position = tile / kColumnTiles * kRows + (source / 4 * P::kRowTiles + strip / 2) * 64 + source % 4 * 16 +
                         strip % 2 * 8 + lane / 4;
    const int column = tile % kColumnTiles * kOutputs + unit / kStrips * 32 + lane % 4 * 8;
    const bool inside = position < positions() && (kOwnedUnits % kWarps == 0 || owned < kOwnedUnits);
    if constexpr (P::kHaloAxes == 0) return {inside ? int(position) : -1, column};
    const u32 w = position % p.walked(2), line = position / p.walked(2), h = line % p.walked(1);
    const int row = (line / p.walked(1) * p.extent(1) + h) * p.extent(2) + w;
    return {inside && w < p.extent(2) && h < p.extent(1) ? row : -1, column};
  }

  static INLINE void read_unit(const Sums& sums, int unit, f32 (&values)[8 * P::kSums]) {
    eight_channels(sums[unit % kStrips / 2], unit % 2, unit / kStrips, values);
  }

  // Units are dealt round the cluster. Partial sums lie as [owned unit][sender][half][lane].
  INLINE void send_partials(const Sums& sums, u32 warp) const {
    UNROLL for (int unit = 0; unit < kUnits; ++unit) {
      const u32 dealt = warp * kUnits + unit, owner = dealt % P::kSplitK;
      const u32 to = in_block(base + kPartialsAt + (dealt - owner + rank()) * 1024 + threadIdx.x % 32 * 16, owner);
      f32 values[8 * P::kSums];
      read_unit(sums, unit, values);
      UNROLL for (int half = 0; half < 2; ++half)
          send_four(to + half * 512, values + half * 4, in_block(partials_full(), owner));
    }
    await(partials_full(), 0);
  }

  INLINE void add_partials(u32 owned, f32 (&values)[8]) const {
    const float4* from =
        reinterpret_cast<const float4*>(memory + kPartialsAt) + owned * P::kSplitK * 64 + threadIdx.x % 32;
    UNROLL for (int i = 0; i < 8; ++i) values[i] = 0;
    UNROLL for (int part = 0; part < 2 * P::kSplitK; ++part) {
      const float4 four = from[part * 32];
      f32* to = values + part % 2 * 4;
      to[0] += four.x, to[1] += four.y, to[2] += four.z, to[3] += four.w;
    }
  }

  // Says whether this warp came last, and so has the whole sums. Parts lie as [place][warp][four sums][lane].
  INLINE bool add_parts(Sums& sums, u32 place, u32 warp) const {
    constexpr int kFours = sizeof(Sums) / 16, kRowFours = kFours / P::kRowTiles;
    const auto part_at = [&](u32 at) {
      return static_cast<float4*>(p.part_sums()) + (at * kWarps + warp) * kFours * 32 + threadIdx.x % 32;
    };
    const auto four = [&](int i) { return sums[i / kRowFours] + i % kRowFours * 4; };
    UNROLL for (int i = 0; i < kFours; ++i)
        __stcg(part_at(place) + i * 32, {four(i)[0], four(i)[1], four(i)[2], four(i)[3]});
    __threadfence();
    __syncwarp();
    place %= divided_tiles();
    u32 earlier = 0;
    if (threadIdx.x % 32 == 0) earlier = atomicAdd(static_cast<u32*>(p.arrivals()) + place * kWarps + warp, 1);
    if (__shfl_sync(~0U, earlier, 0) + 1 < parts()) return false;
    __threadfence();
    UNROLL for (int i = 0; i < 4 * kFours; ++i) four(i / 4)[i % 4] = 0;
#pragma unroll 1
    for (; place < parts() * divided_tiles(); place += divided_tiles()) {
      UNROLL for (int i = 0; i < kFours; ++i) {
        const float4 part = __ldcg(part_at(place) + i * 32);
        four(i)[0] += part.x, four(i)[1] += part.y, four(i)[2] += part.z, four(i)[3] += part.w;
      }
    }
    return true;
  }

  // For the rows that this warp finishes. Each tile of those rows stores the same terms.
  INLINE void store_row_terms(u32 tile, u32 warp) const {
    constexpr int kDistinct = P::kSplitK > 1 ? kSlots : kStrips;
#pragma unroll 1
    for (int slot = threadIdx.x % 4; slot < kDistinct; slot += 4) {
      if (const int row = place(tile, warp, slot).row; row >= 0) p.store_row_terms(row);
    }
    __syncwarp();
  }

  INLINE void consume(int consumer, int warp) const {
    typename Loop::InputRing inputs;
    typename Loop::WeightRing weights;
    u32 fired = kNoFault;
    Loop::begin_turns(consumer, inputs, weights, kGroups);
    wait_for_inputs();
#pragma unroll 1
    for (u32 next = first_tile(consumer); next < places(); next += tile_step()) {
      const Work work = work_at(next);
      const u32 tile = work.tile;
      if constexpr (P::kRowTerms) store_row_terms(tile, warp);
      EpilogueFragment<P> fragments[kSlots];
      const auto fetch = [&](int slot) {
        const Place at = place(tile, warp, slot);
        fragments[slot].fetch(p, at.row, at.column,
                              P::kSplitK == 1 && slot >= kStrips ? &fragments[slot % kStrips] : nullptr);
      };
      UNROLL for (int slot = 0; slot < kAhead; ++slot) fetch(slot);

      Sums sums = {};
      loop().accumulate(sums, consumer, warp, inputs, weights, work.first_group, work.end_group, [&](int tap) -> u32 {
        return tap / P::taps(2) * P::dilation(1) * p.walked(2) + tap % P::taps(2) * P::dilation(2);
      });
      if constexpr (P::kSplitK > 1) send_partials(sums, warp);
      if constexpr (P::kStreamK) {
        if (next >= whole_tiles() && !add_parts(sums, next - whole_tiles(), warp)) break;
      }

      unrolled<kSlots>([&](int slot) __attribute__((always_inline)) {
        f32 values[8 * P::kSums];
        if constexpr (P::kSplitK > 1) {
          if (slot * kWarps + warp >= kOwnedUnits) return;
          add_partials(slot * kWarps + warp, values);
        } else {
          read_unit(sums, slot, values);
        }
        const Place at = place(tile, warp, slot);
        fragments[slot].finish(p, at.row, at.column, values, fired);
        UNROLL for (int i = 0; i < kFetchesPerSlot; ++i) {
          if (kAhead + slot * kFetchesPerSlot + i < kSlots) fetch(kAhead + slot * kFetchesPerSlot + i);
        }
      });
      if (P::kSplitK > 1) break;
    }
    p.raise(fired);
  }
};

}  // namespace ingot
