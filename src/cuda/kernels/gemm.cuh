// The mainloop of a matrix product on TMA and wgmma, with both operands K-major. It owns the rings of stages, their
// barriers and the multiplies. Its user owns the order of the tiles, the addresses of the operands and the epilogue.
//
// A tile is 64 kRowTiles rows for each of a consumer's kWarpgroups, by kTileColumns. K runs in groups of kRowBytes. A
// group is one stage of the left operand, the input, which is multiplied Taps times from different first rows: once in
// a plain product. A stage of the right operand, the weights, holds the columns for kStageTaps of those.
//
// Shared memory: [the rings of input stages][a ring of weight stages][the user's scratch][barriers]. One thread feeds
// each ring. Two consumers ping-pong: they take alternate tiles, so that one multiplies while the other stores. With
// kResident the weights are loaded once and never released, and each consumer has its own ring of inputs. Otherwise
// they take turns at the same two rings.
//
// With kMulticast, so many blocks of a cluster work on the same columns, and each loads a part of the weights for all.
//
// wgmma adds up e4m3 products in 14 bits and truncates, so a long sum would lose a quarter of its value. Those are
// summed kPromotedTerms at a time, for kPromotedColumns of one row tile, and then promoted: added to the fp32 sums.
#pragma once

#include "async.cuh"
#include "wgmma.cuh"

namespace ingot {

// P gives Element, the constants named above, kConsumers, kInputStages, kWeightStages, and kLoadedRows, the rows of an
// input stage.
template <class P, int Taps = 1, int ScratchBytes = 0>
struct Mainloop {
  static constexpr int kWarps = 4 * P::kWarpgroups;  // of one consumer
  static constexpr int kInputBytes = (P::kLoadedRows * P::kRowBytes + 1023) / 1024 * 1024;
  static constexpr int kTapBytes = P::kTileColumns * P::kRowBytes, kWeightBytes = P::kStageTaps * kTapBytes;
  static constexpr bool kTakesTurns = P::kConsumers > 1 && !P::kResident;
  static constexpr int kInputRings = kTakesTurns ? 1 : P::kConsumers;
  static constexpr int kAllInputs = kInputRings * P::kInputStages, kStages = kAllInputs + P::kWeightStages;
  static constexpr int kWeightsAt = kAllInputs * kInputBytes;
  static constexpr int kScratchAt = kWeightsAt + P::kWeightStages * kWeightBytes;
  static constexpr int kBarriersAt = kScratchAt + ScratchBytes, kSharedBytes = kBarriersAt + 2 * kStages * 8;

  using Sums = Sum<typename P::Element>[P::kRowTiles][P::kTileColumns / 2];
  // A thread's places in the rings. They carry over from tile to tile.
  using InputRing = Ring<P::kInputStages>;
  using WeightRing = Ring<P::kWeightStages>;

  const u32 base;  // of its shared memory, a multiple of 1024

  // By one thread, which must then call `publish_shared` before the block synchronizes.
  INLINE void init_barriers() const {
    UNROLL for (int stage = 0; stage < kStages; ++stage) {
      init_barrier(full(stage), 1);
      init_barrier(empty(stage), stage < kAllInputs ? kWarps : kWarps * P::kMulticast);
    }
  }

  // Waits for the ring's stage to be free. `copy(to, barrier)` starts the TMA loads that fill it.
  template <class Copy>
  INLINE void load_input(int consumer, const InputRing& ring, Copy copy) const {
    const u32 stage = consumer * P::kInputStages + ring.stage, to = base + stage * kInputBytes;
    await(empty(stage), ring.phase ^ 1);
    expect_bytes(full(stage), P::kLoadedRows * P::kRowBytes);
    copy(to, full(stage));
  }
  template <class Copy>
  INLINE void load_weights(const WeightRing& ring, Copy copy) const {
    const u32 stage = kAllInputs + ring.stage, to = base + kWeightsAt + ring.stage * kWeightBytes;
    if (!P::kResident) await(empty(stage), ring.phase ^ 1);
    expect_bytes(full(stage), kWeightBytes);
    copy(to, full(stage));
  }

  // By the thread that feeds the weights. A block must outlast the other blocks' reports to its barriers.
  INLINE void drain_weights(WeightRing ring) const {
    for (int i = 0; P::kMulticast > 1 && i < P::kWeightStages; ++i, ring.advance())
      await(empty(kAllInputs + ring.stage), ring.phase ^ 1);
  }

  // By all warps of a consumer, before its first tile. Tiles have so many groups.
  static INLINE void begin_turns(int consumer, InputRing& inputs, WeightRing& weights, int groups) {
    if (!kTakesTurns || consumer == 0) return;
    skip(inputs, weights, groups);
    Order::pass(consumer);
  }

  // Adds the groups [begin, end) of K to the sums, by all warps of a consumer. `first_row(tap)` is where a tap's rows
  // start in an input stage.
  template <class FirstRow>
  INLINE void accumulate(Sums& sums, int consumer, int warp, InputRing& inputs, WeightRing& weights, int begin, int end,
                         FirstRow first_row) const {
    const auto shifted = [&](Descriptor a, int tap, int row_tile) {
      return a + (first_row(tap) + 64 * row_tile) * (P::kRowBytes / 16);
    };
    if constexpr (P::kPromotedColumns > 0) {
      static_assert(!kTakesTurns && P::kMulticast == 1);
      accumulate_promoting(sums, consumer, warp, inputs, weights, begin, end, shifted);
    } else {
      accumulate_in_flight(sums, consumer, warp, inputs, weights, begin, end, shifted);
    }
  }

 private:
  static constexpr int kPromotedTerms = 128;  // the error stays under 1e-3 even if all are positive

  using Order = Turns<kTakesTurns ? P::kConsumers : 1, 32 * kWarps>;

  // Passes over the other consumer's tile.
  static INLINE void skip(InputRing& inputs, WeightRing& weights, int groups) {
    inputs.skip(groups);
    weights.skip(groups * (Taps / P::kStageTaps));
  }

  // One lane reports to each block that feeds the stage. The others get 0.
  INLINE u32 weights_report(u32 stage) const {
    const u32 lane = threadIdx.x % 32, barrier = empty(kAllInputs + stage);
    return (P::kMulticast > 1 ? in_block(barrier, lane % P::kMulticast) : barrier) & (lane < P::kMulticast ? ~0U : 0);
  }
  static INLINE void release_weights(u32 report) {
    if (!P::kResident) P::kMulticast > 1 ? arrive_in_cluster(report) : arrive(report);
  }

  // Input stages are numbered first, consumer by consumer, and then the weight stages.
  INLINE u32 full(u32 stage) const { return base + kBarriersAt + 8 * stage; }
  INLINE u32 empty(u32 stage) const { return full(kStages + stage); }

  // One stage of weights. The multiplies have finished on return; other warpgroups use the tensor cores meanwhile.
  template <class Shifted>
  INLINE void multiply_and_promote(Sums& sums, Descriptor a, Descriptor b, int first_tap, Shifted shifted) const {
    constexpr int kColumns = P::kPromotedColumns, kTapSteps = P::kRowBytes / 32, kSteps = P::kStageTaps * kTapSteps;
    f32 part[kColumns / 2];  // one for all, or ptxas overlaps the promotions and runs out of registers
    UNROLL for (int first = 0; first < kSteps; first += kPromotedTerms / 32) {
      UNROLL for (int m = 0; m < P::kRowTiles; ++m) {
        UNROLL for (int column = 0; column < P::kTileColumns; column += kColumns) {
          begin_multiplies();
          UNROLL for (int step = first; step < kSteps && step < first + kPromotedTerms / 32; ++step) {
            const int tap = step / kTapSteps, k = step % kTapSteps * 2;
            const Descriptor left = shifted(a, first_tap + tap, m) + k;
            const Descriptor right = b + (tap * kTapBytes + column * P::kRowBytes) / 16 + k;
            step == first ? multiply_anew<kColumns>(part, left, right) : multiply<e4m3, kColumns>(part, left, right);
          }
          commit_multiplies();
          await_multiplies<0>();
          hold(part);
          UNROLL for (int i = 0; i < kColumns / 2; ++i) sums[m][column / 2 + i] += part[i];
          hold(sums[m]);
        }
      }
    }
  }

  INLINE Descriptor input_rows(u32 stage, int warp) const {
    return swizzled_rows<P::kRowBytes>(base + stage * kInputBytes + warp / 4 * P::kRowTiles * 64 * P::kRowBytes);
  }
  INLINE Descriptor weight_rows(u32 stage) const {
    return swizzled_rows<P::kRowBytes>(base + kWeightsAt + stage * kWeightBytes);
  }

  // No multiplies are left in flight, so a stage is released at once.
  template <class Shifted>
  INLINE void accumulate_promoting(Sums& sums, int consumer, int warp, InputRing& inputs, WeightRing& weights,
                                   int begin, int end, Shifted shifted) const {
    const u32 reports = threadIdx.x % 32 == 0 ? ~0U : 0;
#pragma unroll 1
    for (int group = begin; group < end; ++group, inputs.advance()) {
      const u32 input = consumer * P::kInputStages + inputs.stage;
      await(full(input), inputs.phase);
#pragma unroll 1
      for (int first = 0; first < Taps; first += P::kStageTaps, weights.advance()) {
        await(full(kAllInputs + weights.stage), P::kResident ? 0 : weights.phase);
        multiply_and_promote(sums, input_rows(input, warp), weight_rows(weights.stage), first, shifted);
        if (!P::kResident) arrive(empty(kAllInputs + weights.stage) & reports);
      }
      arrive(empty(input) & reports);
    }
  }

  // A stage is released one step late, so that the next multiplies are queued before the last ones end.
  template <class Shifted>
  INLINE void accumulate_in_flight(Sums& sums, int consumer, int warp, InputRing& inputs, WeightRing& weights,
                                   int begin, int end, Shifted shifted) const {
    const u32 reports = threadIdx.x % 32 == 0 ? ~0U : 0;
    u32 used_input = 0, used_weights = 0;  // to be released when the multiplies in flight have finished
    Order::wait(consumer);
    UNROLL for (auto& part : sums) hold(part);
#pragma unroll 1
    for (int group = begin; group < end; ++group, inputs.advance()) {
      const u32 input = consumer % kInputRings * P::kInputStages + inputs.stage;
      const Descriptor a = input_rows(input, warp);
      await(full(input), inputs.phase);
      UNROLL for (int first = 0; first < Taps; first += P::kStageTaps, weights.advance()) {
        const Descriptor b = weight_rows(weights.stage);
        await(full(kAllInputs + weights.stage), P::kResident ? 0 : weights.phase);
        begin_multiplies();
        UNROLL for (int i = 0; i < P::kStageTaps; ++i) {
          UNROLL for (int k = 0; k < P::kRowBytes / 16; k += 2) {
            UNROLL for (int m = 0; m < P::kRowTiles; ++m) {
              multiply<typename P::Element, P::kTileColumns>(sums[m], shifted(a, first + i, m) + k,
                                                             b + i * kTapBytes / 16 + k);
            }
          }
        }
        commit_multiplies();
        await_multiplies<1>();
        if (first == 0) arrive(used_input);
        release_weights(used_weights);
        used_weights = weights_report(weights.stage);
      }
      used_input = empty(input) & reports;
    }
    Order::pass(consumer);
    if (kTakesTurns) skip(inputs, weights, end - begin);
    await_multiplies<0>();
    UNROLL for (auto& part : sums) hold(part);
    arrive(used_input);
    release_weights(used_weights);
  }
};

}  // namespace ingot
