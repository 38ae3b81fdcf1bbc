// All steps of a recurrent layer in one cooperative launch.
//
// A group of blocks takes one direction of 16 rows of the batch. Each block owns kTiles tiles of 8 units with all their
// gates, and its warps share out K. With kResident the weights stay in registers. The products are in tf32 on mma.sync,
// or with kExact in fp32. A sum's terms may come in any order, so a lane takes four neighbours of each 16.
//
// Blocks pass their outputs to each other through the result, which an earlier kernel has filled with kUnwritten. A
// warp reads its part of the last step's outputs until that pattern is gone. This needs no fence, and so takes one trip
// to L2 each way.
//
// Shared memory: one tile's sums, as [warp][gate][row][unit].
#pragma once

#include "mma.cuh"
#include "scalar.cuh"

namespace ingot {

template <class P>
class Recurrent {
 public:
  static INLINE void run(const P& p) {
    const u32 parts = P::kDirections * ((p.batch() + 15) / 16);
    for (u32 part = blockIdx.x / kGroup; part < parts; part += gridDim.x / kGroup)
      Recurrent{p, part % P::kDirections, part / P::kDirections * 16}.run_steps();
  }

  const P& p;
  const u32 direction, first_row;

 private:
  using Index = typename P::Index;
  static constexpr u32 kUnwritten = ~0U, kNan = 0x7fffffff;
  static constexpr int kHidden = P::kHidden, kGates = P::kGates;
  static constexpr int kGroup = (kHidden + 8 * P::kTiles - 1) / (8 * P::kTiles);
  static constexpr int kChunks = (kHidden + 16 * P::kWarps - 1) / (16 * P::kWarps);  // of K, for each warp
  static constexpr int kLanes = kHidden % 4 == 0 ? 4 : 1;

  using Four = Pack<f32, 4>;
  using Outputs = Four[2][kChunks];  // for the rows lane / 4 and 8 below it

  struct Row {
    u32 index;
    int length;  // 0 past the batch
  };

  static INLINE u32 lane() { return threadIdx.x % 32; }
  static INLINE u32 first_unit(int tile) { return (blockIdx.x % kGroup * P::kTiles + tile) * 8; }
  static INLINE u32 first_term(int chunk) { return (threadIdx.x / 32 * kChunks + chunk) * 16 + lane() % 4 * 4; }
  static INLINE bool is_term(u32 k) { return kHidden % (16 * P::kWarps) == 0 || k < kHidden; }

  INLINE Row row_at(u32 offset) const {
    const u32 index = first_row + offset;
    const i64 length = index < p.batch() ? load<i64, 1, false>(p.lengths(), index)[0] : 0;
    return {index, int(max(min(length, i64(p.steps())), i64(0)))};
  }
  INLINE int time_of(const Row& row, int done) const { return direction < P::kForwards ? done : row.length - 1 - done; }
  INLINE Index line(int time, const Row& row) const {
    return (Index(time) * Index(p.batch()) + Index(row.index)) * P::kDirections + Index(direction);
  }

  // Units past the end read the last one.
  INLINE Four load_weights(int gate, u32 unit, int chunk) const {
    const Index start = Index((direction * kGates + gate) * kHidden + min(unit, kHidden - 1)) * kHidden;
    Four four = {};
    UNROLL for (int i = 0; i < 4; i += kLanes) {
      if (!is_term(first_term(chunk) + i)) continue;
      const auto part = load<f32, kLanes, true>(p.weights(), start + Index(first_term(chunk) + i));
      UNROLL for (int k = 0; k < kLanes; ++k) four.items[i + k] = part[k];
    }
    if (!P::kExact) round_operand<f32>(four.pairs);
    return four;
  }

  static INLINE void load_fresh(u32* to, const f32* from) {
    if constexpr (kLanes == 4) {
      asm volatile("ld.relaxed.gpu.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "l"(__cvta_generic_to_global(from))
                   : "memory");
    } else {
      asm volatile("ld.relaxed.gpu.global.b32 %0, [%1];" : "=r"(*to) : "l"(__cvta_generic_to_global(from)) : "memory");
    }
  }

  INLINE void publish(Index address, f32 value) const {
    const auto to = __cvta_generic_to_global(static_cast<f32*>(p.result()) + address);
    asm volatile("st.relaxed.gpu.global.b32 [%0], %1;" ::"l"(to), "r"(value == value ? __float_as_uint(value) : kNan)
                 : "memory");
  }

  // Rows that have ended get zeros.
  INLINE void await_outputs(Outputs& outputs, const Row (&rows)[2], int done) const {
    const f32* from[2];
    UNROLL for (int half = 0; half < 2; ++half) {
      from[half] = static_cast<const f32*>(done == 0 ? p.first_states() : p.result()) +
                   line(done == 0 ? 0 : time_of(rows[half], done - 1), rows[half]) * kHidden;
      UNROLL for (Four& four : outputs[half]) four = {};
    }
    u32 highest;
    do {
      UNROLL for (int half = 0; half < 2; ++half) {
        UNROLL for (int i = 0; i < 4 * kChunks; i += kLanes) {
          const u32 k = first_term(i / 4) + i % 4;
          if (done < rows[half].length && is_term(k)) load_fresh(outputs[half][i / 4].pairs + i % 4, from[half] + k);
        }
      }
      highest = 0;
      UNROLL for (int i = 0; i < 8 * kChunks; ++i) highest = max(highest, outputs[i % 2][i / 8].pairs[i / 2 % 4]);
    } while (__any_sync(~0U, highest == kUnwritten) && done > 0);
    UNROLL for (int i = 0; i < 2 * kChunks && !P::kExact; ++i) round_operand<f32>(outputs[i % 2][i / 2].pairs);
  }

  // Gives the sums in the places that mma.sync would.
  INLINE void multiply_exactly(f32 (&sums)[4], const Outputs& outputs, int tile, int gate) const {
#pragma unroll 1
    for (u32 pair = 0; pair < 4; ++pair) {
      f32 own[4] = {};
      UNROLL for (int i = 0; i < 2 * kChunks; ++i) {
        const Four weights = load_weights(gate, first_unit(tile) + 2 * pair + i % 2, i / 2);
        UNROLL for (int k = 0; k < 8; ++k) own[k / 4 * 2 + i % 2] += outputs[k / 4][i / 2][k % 4] * weights[k % 4];
      }
      UNROLL for (int i = 0; i < 4; ++i) {
        own[i] += __shfl_xor_sync(~0U, own[i], 1);
        own[i] += __shfl_xor_sync(~0U, own[i], 2);
        if (lane() % 4 == pair) sums[i] = own[i];
      }
    }
  }

  static INLINE void multiply(f32 (&sums)[4], const Outputs& outputs, int chunk, const Four& weights) {
    UNROLL for (int i = 0; i < 4; i += 2) {
      const u32 *upper = outputs[0][chunk].pairs + i, *lower = outputs[1][chunk].pairs + i;
      multiply_fragments<f32>(sums, {upper[0], lower[0], upper[1], lower[1]}, weights.pairs + i);
    }
  }

  // One unit of one row, in one of the block's first 128 threads.
  struct Cell {
    f32 output, memory;  // a GRU keeps its bias in the place of the memory
    f32 shares[kGates];

    INLINE void advance(const f32 (&sums)[kGates]) {
      const auto gate = [&](int k) { return shares[k] + sums[k]; };
      if constexpr (kGates == 4) {
        memory = fn_sigmoid(gate(2)) * memory + fn_sigmoid(gate(0)) * fn_tanh(gate(3));
        output = fn_sigmoid(gate(1)) * fn_tanh(memory);
      } else if constexpr (kGates == 3) {
        const f32 update = fn_sigmoid(gate(0));
        output = (1 - update) * fn_tanh(shares[2] + fn_sigmoid(gate(1)) * (sums[2] + memory)) + update * output;
      } else {
        output = fn_tanh(gate(0));
      }
    }
  };

  INLINE void run_steps() const {
    __shared__ float2 partial_sums[P::kWarps][kGates][64];
    const Row rows[2] = {row_at(lane() / 4), row_at(lane() / 4 + 8)}, own = row_at(threadIdx.x / 8 % 16);
    const auto unit = [](int tile) { return first_unit(tile) + threadIdx.x % 8; };
    const auto has_cell = [&](int tile) { return threadIdx.x < 128 && own.index < p.batch() && unit(tile) < kHidden; };
    const auto place = [&](int time, int tile) { return line(time, own) * kHidden + Index(unit(tile)); };

    Four weights[P::kResident ? P::kTiles : 1][kGates][kChunks];
    Cell cells[P::kTiles] = {};
    UNROLL for (int tile = 0; tile < P::kTiles; ++tile) {
      UNROLL for (int i = 0; i < kGates * kChunks && P::kResident; ++i) weights[tile][i / kChunks][i % kChunks] =
          load_weights(i / kChunks, first_unit(tile) + lane() / 4, i % kChunks);
      if (!has_cell(tile)) continue;
      cells[tile].output = load<f32, 1, false>(p.first_states(), place(0, tile))[0];
      if (kGates == 4) cells[tile].memory = load<f32, 1, false>(p.first_states(), place(1, tile))[0];
      if (kGates == 3) cells[tile].memory = load<f32, 1, false>(p.bias(), direction * kHidden + unit(tile))[0];
    }

#pragma unroll 1
    for (int done = 0; done < p.steps(); ++done) {
      const bool goes_on = done < own.length;
      const int time = goes_on ? time_of(own, done) : done;
      const auto fetch = [&](int tile) {
        UNROLL for (int gate = 0; gate < kGates && goes_on && has_cell(tile); ++gate) {
          const Index address = (line(time, own) * kGates + gate) * kHidden + Index(unit(tile));
          cells[tile].shares[gate] = load<f32, 1, false>(p.shares(), address)[0];
        }
      };
      fetch(0);
      Outputs outputs;
      await_outputs(outputs, rows, done);
      UNROLL for (int tile = 0; tile < P::kTiles; ++tile) {
        if (tile + 1 < P::kTiles) fetch(tile + 1);
        f32 sums[kGates][4] = {};
        UNROLL for (int i = 0; i < kGates * (P::kExact ? 1 : kChunks); ++i) {
          const int gate = i % kGates, chunk = i / kGates;
          if constexpr (P::kExact) {
            multiply_exactly(sums[gate], outputs, tile, gate);
          } else {
            multiply(
                sums[gate], outputs, chunk,
                P::kResident ? weights[tile][gate][chunk] : load_weights(gate, first_unit(tile) + lane() / 4, chunk));
          }
        }
        UNROLL for (int i = 0; i < 2 * kGates; ++i) partial_sums[threadIdx.x / 32][i / 2][i % 2 * 32 + lane()] = {
            sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]};
        __syncthreads();
        if (has_cell(tile)) {
          f32 totals[kGates] = {};
          UNROLL for (int i = 0; i < P::kWarps * kGates; ++i) totals[i % kGates] +=
              reinterpret_cast<const f32*>(partial_sums[i / kGates][i % kGates])[threadIdx.x];
          if (goes_on) cells[tile].advance(totals);
          publish(place(time, tile), goes_on ? cells[tile].output : 0);
        }
        __syncthreads();
      }
    }

    UNROLL for (int tile = 0; tile < P::kTiles; ++tile) {
      if (has_cell(tile)) publish(place(p.steps(), tile), cells[tile].output);
      if (has_cell(tile) && kGates == 4) publish(place(p.steps() + 1, tile), cells[tile].memory);
    }
  }
};

}  // namespace ingot
