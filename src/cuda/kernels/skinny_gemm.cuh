// A product of few rows with constant weights, as in decoding: a GEMV or a skinny GEMM on mma.sync. Reading the weights
// is nearly all of its cost, so it starts that long before its input is there. They are the convolution templates'
// packed weights, or with kCodeBits they are codes as [N][K], with scales and perhaps zero points.
//
// A block takes kRows rows by 32 outputs. K runs in chunks of kChunkBytes of each column. They are dealt to kWarps
// warps, each of which has its own ring of kStages and waits for no other. The weights are the instruction's left
// operand, so that a tile of the input has only 8 rows. One more warp for each such tile starts the epilogue's loads
// meanwhile, and then adds the sums in a fixed order. With kSplitK, a cluster divides K and its first block finishes.
//
// Shared memory: [warp][stage][weights, input], where a warp's sums end up too; [scales][zeros][the cluster's sums]
// [barriers].
#pragma once

#include "async.cuh"
#include "codes.cuh"
#include "epilogue.cuh"
#include "mma.cuh"
#include "staging.cuh"

namespace ingot {

template <class P>
class SkinnyGemm {
 public:
  static INLINE void run(const P& p) {
    extern __shared__ __align__(128) char memory[];
    if constexpr (P::kRunsAhead) let_next_start();
    // Neighbouring blocks read the same weights.
    const u32 row_tiles = (p.rows() + P::kRows - 1) / P::kRows, tile = blockIdx.x / P::kSplitK;
    const SkinnyGemm gemm{p, memory, shared_address(memory), tile % row_tiles * P::kRows, tile / row_tiles * 32};
    const u32 warp = threadIdx.x / 32;
    if (warp < P::kWarps) gemm.start_weights(warp);
    if (INGOT_ARCH >= 90 && warp == P::kWarps) p.prefetch_columns(min(gemm.first_output + lane(), P::kColumns - 1));
    if constexpr (kHasCodes) gemm.copy_scales();
    if constexpr (P::kSplitK > 1) {
      if (warp == P::kWarps && lane() == 0) gemm.expect_sums();
      sync_cluster();
    }
    if constexpr (kHasCodes) __syncthreads();
    wait_for_inputs();

    EpilogueFragment<P> fragment;
    const u32 own = (warp - P::kWarps) * 8 + lane() / 4;
    if (warp < P::kWarps) {
      gemm.multiply(warp);
    } else if (rank() == 0) {
      gemm.fetch(fragment, own);
    }
    __syncthreads();
    if (warp >= P::kWarps) gemm.finish(fragment, own);
  }

  const P& p;
  char* memory;
  const u32 base, first_row, first_output;

 private:
  using T = typename P::Element;
  static constexpr bool kHasCodes = P::kCodeBits > 0;
  static constexpr int kColumns = 32 * P::kSums, kRowTiles = (P::kRows + 7) / 8,
                       kThreads = 32 * (P::kWarps + kRowTiles);
  static constexpr int kChunkDepth = 8 * P::kChunkBytes / (kHasCodes ? P::kCodeBits : 8 * sizeof(T));
  static constexpr int kChunks = (P::kDepth + kChunkDepth - 1) / kChunkDepth;
  // The spare bytes of a row spread two of them over the banks.
  static constexpr int kInputBytes = kChunkDepth * sizeof(T), kInputPitch = kInputBytes + (kHasCodes ? 64 : 16);
  static constexpr int kWeightBytes = kColumns * P::kChunkBytes, kSumsPitch = 4 * kColumns + 16;
  static constexpr int kUsedBytes = kWeightBytes + P::kRows * kInputPitch, kSumsBytes = P::kRows * kSumsPitch;
  static constexpr int kStageBytes = kUsedBytes > kSumsBytes ? kUsedBytes : kSumsBytes;
  static constexpr int kScalesAt = P::kWarps * P::kStages * kStageBytes;
  static constexpr int kScalePitch = kHasCodes ? P::kOwnBlocks | 1 : 0;  // odd, for the banks' sake
  static constexpr int kScaleBytes = kColumns * kScalePitch * 4, kZerosAt = kScalesAt + kScaleBytes;
  static constexpr int kClusterAt = kZerosAt + P::kHasZeros * kScaleBytes;
  static constexpr int kBarrierAt = kClusterAt + (P::kSplitK - 1) * kSumsBytes;
  // TMA keeps the weights out of the queue in which a multiprocessor's loads wait, those of another kernel too.
  static constexpr bool kUsesTma = kWgmma && !kHasCodes;
  static_assert(kBarrierAt + 8 * (1 + P::kWarps * P::kStages) <= P::kSharedBytes);

  using Sums = Sum<T>[kColumns / 16][kRowTiles][4];

  static INLINE u32 lane() { return threadIdx.x % 32; }
  static INLINE u32 rank() { return blockIdx.x % P::kSplitK; }
  static INLINE u32 first_chunk() { return rank() * kChunks / P::kSplitK; }
  static INLINE u32 end_chunk() { return (rank() + 1) * kChunks / P::kSplitK; }
  // Stages are numbered through all warps.
  static INLINE u32 stage_at(u32 stage) { return stage * kStageBytes; }
  INLINE u32 weights_full(u32 stage) const { return base + kBarrierAt + 8 * (1 + stage); }
  INLINE u32 real_rows() const { return min(p.rows() - first_row, u32(P::kRows)); }

  template <class Word>
  INLINE Word& at(u32 place) const {
    return *reinterpret_cast<Word*>(memory + place);
  }

  INLINE const char* packed_chunk(u32 chunk) const {
    return static_cast<const char*>(p.weights(0)) +
           (i64(chunk) * P::kPackedColumns + first_output * P::kSums) * P::kChunkBytes;
  }
  // Of the codes. An output past the end reads the last one.
  INLINE u32 column_of(u32 own) const { return p.column(min(first_output + own % 32, P::kColumns - 1), own / 32); }

  INLINE void stage_weights(u32 stage, u32 chunk) const {
    const u32 to = stage_at(stage);
    if constexpr (kHasCodes) {
      constexpr int kColumnBytes = P::kDepth / 8 * P::kCodeBits, kParts = P::kChunkBytes / 16;
      const u32 place = chunk * P::kChunkBytes + lane() % kParts * 16;
      const bool inside = kColumnBytes % P::kChunkBytes == 0 || place < kColumnBytes;
#pragma unroll 4
      for (int first = 0; first < kColumns; first += 32 / kParts) {
        const u32 own = first + lane() / kParts;
        const char* from = static_cast<const char*>(p.weights(first / 32)) + i64(column_of(own)) * kColumnBytes;
        stage_part(base + to + 16 * swizzle<P::kChunkBytes>(own, lane() % kParts), from + (inside ? place : 0),
                   inside ? 16 : 0);
      }
    } else if constexpr (kUsesTma) {
      if (lane() > 0) return;
      expect_bytes(weights_full(stage), kWeightBytes);
      copy_bytes_once(base + to, packed_chunk(chunk), kWeightBytes, weights_full(stage));
    } else {
      stage_bytes<kWeightBytes, 32>(base + to, packed_chunk(chunk), lane());
    }
  }

  // The rows past the last keep what they held, and their sums are dropped.
  INLINE void stage_input(u32 stage, u32 chunk) const {
    constexpr int kParts = kInputBytes / 16, kRowBytes = P::kDepth * sizeof(T);
    UNROLL for (int first = 0; first < P::kRows * kParts; first += 32) {
      const u32 row = (first + lane()) / kParts, part = (first + lane()) % kParts * 16;
      const u32 place = chunk * kInputBytes + part;
      const u32 bytes = kRowBytes % kInputBytes == 0 ? 16 : bytes_within(place, kRowBytes);
      if (row < real_rows()) {
        stage_part(base + stage_at(stage) + kWeightBytes + row * kInputPitch + part,
                   reinterpret_cast<const char*>(p.input(first_row + row)) + (bytes > 0 ? place : 0), bytes);
      }
    }
  }

  INLINE void start_weights(u32 warp) const {
    const u32 first = first_chunk() + warp;
    if constexpr (kUsesTma) {
      if (lane() < P::kStages) init_barrier(weights_full(warp * P::kStages + lane()), 1);
      publish_shared();
      __syncwarp();
    }
#pragma unroll 1
    for (int stage = 0; stage < P::kStages; ++stage) {
      if (first + stage * P::kWarps < end_chunk()) stage_weights(warp * P::kStages + stage, first + stage * P::kWarps);
    }
  }

  static INLINE u32 block_of(u32 k) { return min(k, P::kDepth - 1) / P::kBlockDepth; }

  // As [column][block of K], from this thread block's first.
  INLINE void copy_scales() const {
    const u32 first = block_of(first_chunk() * kChunkDepth);
    constexpr int kLanes = P::kOwnBlocks > 8 ? 32 : P::kOwnBlocks > 1 ? 8 : 1;  // for a column
#pragma unroll 8
    for (int column = 0; column < kColumns; column += kThreads / kLanes) {
      const u32 own = min(column + threadIdx.x / kLanes, kColumns - 1);
      const u32 start = column_of(own) / P::kBlockColumns * (block_of(P::kDepth) + 1);
#pragma unroll 4
      for (int next = 0; next < P::kOwnBlocks; next += kLanes) {
        const u32 block = min(next + threadIdx.x % kLanes, P::kOwnBlocks - 1), item = 4 * (own * kScalePitch + block);
        const u32 place = start + min(first + block, block_of(P::kDepth));
        at<f32>(kScalesAt + item) = load<typename P::Scale, 1, true>(p.scales(own / 32), place)[0];
        if constexpr (P::kHasZeros) at<u32>(kZerosAt + item) = Codes<P>::load_zero(p.zeros(own / 32), place);
      }
    }
  }

  // A lane takes 16 bytes of the input in each step, and the same terms of its columns.
  INLINE void add_chunk(Sums& sums, u32 stage, u32 chunk) const {
    const u32 group = lane() / 4, place = lane() % 4;
    // A kernel runs once, and its code comes from L2 at best, so short code beats unrolled code.
#pragma unroll(kHasCodes ? 1 : 2)
    for (int step = 0; step < kInputBytes / 64; ++step) {
      const u32 part = kHasCodes ? 4 * step + place : 2 * place + step;
      u32 inputs[kRowTiles][4];
      UNROLL for (int m = 0; m < kRowTiles; ++m) {
        const uint4 own = at<uint4>(stage + kWeightBytes + (8 * m + group) % P::kRows * kInputPitch + 16 * part);
        inputs[m][0] = own.x, inputs[m][1] = own.y, inputs[m][2] = own.z, inputs[m][3] = own.w;
        round_operand<T>(inputs[m]);
        if constexpr (kHasCodes) Codes<P>::reorder(inputs[m]);
      }
      UNROLL for (int n = 0; n < kColumns / 16; ++n) {
        uint4 weights[2];
        f32 scales[2];
        UNROLL for (int half = 0; half < 2; ++half) {
          const u32 own = 16 * n + 8 * half + group;
          if constexpr (kHasCodes) {
            const u32 block = block_of(chunk * kChunkDepth + 32 * step) - block_of(first_chunk() * kChunkDepth);
            const u32 item = 4 * (own * kScalePitch + block), byte = part * P::kCodeBits;
            const auto codes =
                at<typename Codes<P>::Eight>(stage + 16 * swizzle<P::kChunkBytes>(own, byte / 16) + byte % 16);
            weights[half] = Codes<P>::numbers(codes, P::kHasZeros ? at<u32>(kZerosAt + item) : Codes<P>::kNoZero);
            scales[half] = at<f32>(kScalesAt + item);
          } else {
            weights[half] = at<uint4>(stage + 16 * swizzle<P::kChunkBytes>(own, part));
          }
        }
        const u32 left[2][4] = {{weights[0].x, weights[1].x, weights[0].y, weights[1].y},
                                {weights[0].z, weights[1].z, weights[0].w, weights[1].w}};
        UNROLL for (int m = 0; m < kRowTiles; ++m) {
          Sum<T> unscaled[4] = {};
          UNROLL for (int i = 0; i < 2; ++i)
              multiply_fragments<T>(kHasCodes ? unscaled : sums[n][m], left[i], inputs[m] + 2 * i);
          if constexpr (kHasCodes) {
            UNROLL for (int i = 0; i < 4; ++i) sums[n][m][i] += unscaled[i] * scales[i / 2];
          }
        }
      }
    }
  }

  INLINE void multiply(u32 warp) const {
    const u32 first = first_chunk() + warp;
    UNROLL for (int stage = 0; stage < P::kStages; ++stage) {
      if (first + stage * P::kWarps < end_chunk()) stage_input(warp * P::kStages + stage, first + stage * P::kWarps);
      commit_staged();
    }
    Sums sums = {};
    Ring<P::kStages> ring;
#pragma unroll 1
    for (u32 chunk = first; chunk < end_chunk(); chunk += P::kWarps, ring.advance()) {
      const u32 stage = warp * P::kStages + ring.stage, next = chunk + P::kStages * P::kWarps;
      await_staged_in_warp<P::kStages - 1>();
      if constexpr (kUsesTma) await(weights_full(stage), ring.phase);
      add_chunk(sums, stage_at(stage), chunk);
      __syncwarp();
      if (next < end_chunk()) stage_weights(stage, next), stage_input(stage, next);
      commit_staged();
    }
    UNROLL for (int i = 0; i < kColumns / 4 * kRowTiles; ++i) {
      const int n = i / 4 / kRowTiles, m = i / 4 % kRowTiles;
      const u32 row = 8 * m + lane() % 4 * 2 + i % 2, own = 16 * n + i % 4 / 2 * 8 + lane() / 4;
      const u32 column = kHasCodes ? own : own / 32 * 32 + own % 8 / 2 * 8 + own % 32 / 8 * 2 + own % 2;
      if (row < P::kRows) at<Sum<T>>(stage_at(warp * P::kStages) + row * kSumsPitch + 4 * column) = sums[n][m][i % 4];
    }
  }

  INLINE void expect_sums() const {
    init_barrier(base + kBarrierAt, 1);
    if (rank() == 0) expect_bytes(base + kBarrierAt, (P::kSplitK - 1) * real_rows() * kColumns * 4);
  }

  // `own` counts the block's rows. Four lanes share one.
  INLINE int row_of(u32 own) const { return own < real_rows() ? int(first_row + own) : -1; }

  INLINE void fetch(EpilogueFragment<P>& fragment, u32 own) const {
    if constexpr (P::kRowTerms) {
      p.template store_row_terms<4>(first_row + min(own, real_rows() - 1));
      __syncwarp();
    }
    fragment.fetch(p, first_row + min(own, real_rows() - 1), first_output + lane() % 4 * 8);
  }

  INLINE void finish(const EpilogueFragment<P>& fragment, u32 own) const {
    const u32 place = min(own, real_rows() - 1) * kSumsPitch + lane() % 4 * 32;
    Sum<T> sums[8 * P::kSums] = {};
    const auto add = [&](u32 from) {
      UNROLL for (int i = 0; i < 2 * P::kSums; ++i) {
        const auto four = at<Pack<Sum<T>, 4>>(from + place + i / 2 * 128 + i % 2 * 16);
        UNROLL for (int k = 0; k < 4; ++k) sums[4 * i + k] += four[k];
      }
    };
    UNROLL for (int warp = 0; warp < P::kWarps; ++warp) add(stage_at(warp * P::kStages));
    if constexpr (P::kSplitK > 1) {
      if (rank() > 0) {
        const u32 to = in_block(base + kClusterAt + (rank() - 1) * kSumsBytes + place, 0);
        UNROLL for (int i = 0; i < 2 * P::kSums; ++i) {
          if (row_of(own) >= 0) send_four(to + i / 2 * 128 + i % 2 * 16, sums + 4 * i, in_block(base + kBarrierAt, 0));
        }
        return;
      }
      await(base + kBarrierAt, 0);
      UNROLL for (int other = 1; other < P::kSplitK; ++other) add(kClusterAt + (other - 1) * kSumsBytes);
    }
    f32 values[8 * P::kSums];
    UNROLL for (int i = 0; i < 8 * P::kSums; ++i) values[i] = sums[i];
    u32 fired = kNoFault;
    fragment.finish(p, row_of(own), first_output + lane() % 4 * 8, values, fired);
    p.raise(fired);
  }
};

}  // namespace ingot
