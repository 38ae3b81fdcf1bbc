// Hopper's asynchronous copies into shared memory, and the barriers that they complete on.
// Addresses of type u32 are in the shared window.
#pragma once

#include "memory.cuh"

namespace ingot {

struct alignas(64) TensorMap {
  u64 opaque[16];
};

// True for one thread of the warp, the same each time. The whole warp calls it. Behind a test of threadIdx instead,
// ptxas would not know that one thread is left, and would loop over the lanes for each copy and each new barrier.
INLINE bool is_elected() {
  u32 elected;
  asm volatile("{\n.reg .pred p;\nelect.sync _|p, 0xffffffff;\nselp.u32 %0, 1, 0, p;\n}" : "=r"(elected));
  return elected;
}

INLINE void init_barrier(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Makes this thread's writes to shared memory, new barriers included, visible to TMA and tensor cores.
INLINE void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void sync_cluster() {
  asm volatile("fence.mbarrier_init.release.cluster;\nbarrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::
                   : "memory");
}

INLINE void expect_bytes(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// Does nothing for barrier 0. It has no branch, which would make ptxas serialize the multiplies around it.
INLINE void arrive(u32 barrier) {
  asm volatile("{\n.reg .pred p;\nsetp.ne.u32 p, %0, 0;\n@p mbarrier.arrive.shared::cta.b64 _, [%0];\n}" ::"r"(barrier)
               : "memory");
}

// The same for an address from `in_block`.
INLINE void arrive_in_cluster(u32 barrier) {
  asm volatile(
      "{\n.reg .pred p;\nsetp.ne.u32 p, %0, 0;\n@p mbarrier.arrive.shared::cluster.b64 _, [%0];\n}" ::"r"(barrier)
      : "memory");
}

INLINE void await(u32 barrier, u32 phase) {
  asm volatile(
      "{\n.reg .pred p;\nagain:\nmbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n@!p bra again;\n}" ::"r"(
          barrier),
      "r"(phase)
      : "memory");
}

// The next stage of a ring of buffers, and the parity of its lap.
template <int Stages>
struct Ring {
  u32 stage = 0, phase = 0;

  INLINE void advance() {
    const bool last = stage == Stages - 1;
    stage = last ? 0 : stage + 1;
    phase ^= last;
  }
  INLINE void skip(u32 count) {
    phase ^= (stage + count) / Stages % 2;
    stage = (stage + count) % Stages;
  }
};

INLINE void copy_bytes(u32 to, const void* from, u32 bytes, u32 barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(barrier)
               : "memory");
}

// For bytes that are not read again soon, and so should be the first to leave L2.
INLINE void copy_bytes_once(u32 to, const void* from, u32 bytes, u32 barrier) {
  asm volatile(
      "{\n.reg .b64 policy;\ncreatepolicy.fractional.L2::evict_first.b64 policy;\n"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], "
      "policy;\n}" ::"r"(to),
      "l"(from), "r"(bytes), "r"(barrier)
      : "memory");
}

// To the same addresses in each block of a cluster of so many.
template <int Blocks>
INLINE void multicast_bytes(u32 to, const void* from, u32 bytes, u32 barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], %4;"
      :
      : "r"(to), "l"(from), "r"(bytes), "r"(barrier), "h"(u16((1 << Blocks) - 1))
      : "memory");
}

// Into L2.
INLINE void prefetch_element(const void* from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from)); }

INLINE void prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

INLINE void copy_rows(u32 to, const TensorMap& map, int column, int row, u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];" ::"r"(
          to),
      "l"(&map), "r"(barrier), "r"(column), "r"(row)
      : "memory");
}

// A box of one matrix among a batch of them, which `at` picks along three axes.
INLINE void copy_matrix_rows(u32 to, const TensorMap& map, int column, int row, int3 at, u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(column), "r"(row), "r"(at.x), "r"(at.y), "r"(at.z)
      : "memory");
}

// A run of pixels through the map's bounding box, from `at` {d, h, w} of an image on, each moved by `offset`.
template <int Rank>
INLINE void copy_pixels(u32 to, const TensorMap& map, int channel, int image, const int (&at)[3],
                        const u16 (&offset)[3], u32 barrier) {
  if constexpr (Rank == 2) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
        "l"(&map), "r"(barrier), "r"(channel), "r"(at[2]), "r"(at[1]), "r"(image), "h"(offset[2]), "h"(offset[1])
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10};" ::"r"(to),
        "l"(&map), "r"(barrier), "r"(channel), "r"(at[2]), "r"(at[1]), "r"(at[0]), "r"(image), "h"(offset[2]),
        "h"(offset[1]), "h"(offset[0])
        : "memory");
  }
}

// This address in another block of the cluster.
INLINE u32 in_block(u32 address, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

INLINE void send_four(u32 to, const f32* values, u32 barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to),
      "r"(barrier), "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3])
      : "memory");
}

}  // namespace ingot
