#pragma once

#include <cuda.h>
#include <cuda_bf16.h>

#include <cstdint>

// The barriers and asynchronous copies of sm_90a, under names.
namespace trainyard::kernels::hopper {

using Bf16 = __nv_bfloat16;

constexpr int kWarpGroup = 128;
constexpr int kThreads = 3 * kWarpGroup;  // one group loads, and two multiply

__device__ inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ inline unsigned rank_in_cluster() {
  unsigned rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

// Named barriers between two warp groups: one waits until the other has let it go.
__device__ inline void wait_at_gate(int gate) {
  asm volatile("bar.sync %0, %1;" ::"r"(gate), "n"(2 * kWarpGroup) : "memory");
}
__device__ inline void open_gate(int gate) {
  asm volatile("bar.arrive %0, %1;" ::"r"(gate), "n"(2 * kWarpGroup) : "memory");
}

template <int kRegisters>
__device__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters>
__device__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Orders this thread's reads of shared memory before the bulk copies that will overwrite it.
__device__ inline void fence_before_copies() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// An mbarrier. Its phases alternate in parity, and the one before the first counts as over.
struct Barrier {
  std::uint64_t state;

  __device__ void initialize(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                 "r"(arrivals));
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  __device__ void arrive_expecting(int bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
        "r"(bytes)
        : "memory");
  }
  __device__ void arrive_in_block(unsigned rank) {
    asm volatile(
        "{ .reg .b32 remote;\n"
        "mapa.shared::cluster.u32 remote, %0, %1;\n"
        "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(shared_address(this)),
        "r"(rank)
        : "memory");
  }
  __device__ void wait(unsigned parity) {
    asm volatile(
        "{ .reg .pred over;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;\n"
        "@!over bra again; }" ::"r"(shared_address(this)),
        "r"(parity)
        : "memory");
  }
};

// A place in a ring of buffers, and the parity of its barriers' phase.
template <int kSize>
struct RingCursor {
  int stage = 0;
  unsigned parity = 0;

  __device__ void next() {
    stage = stage + 1 < kSize ? stage + 1 : 0;
    parity ^= stage == 0;
  }
  __device__ void skip(int steps) {
    stage += steps;
    parity ^= (stage / kSize) & 1;
    stage %= kSize;
  }
};

__device__ inline void copy_box(void* to, const CUtensorMap& map, int column, int row,
                                Barrier& done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4}], [%2];" ::"r"(shared_address(to)),
      "l"(&map), "r"(shared_address(&done)), "r"(column), "r"(row)
      : "memory");
}

// From a map of five dimensions, at 0 in all but the first and the fourth.
__device__ inline void copy_box_5d(void* to, const CUtensorMap& map, int first, int fourth,
                                   Barrier& done) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %5, %5, %4, %5}], [%2];" ::"r"(shared_address(to)),
      "l"(&map), "r"(shared_address(&done)), "r"(first), "r"(fourth), "r"(0)
      : "memory");
}

// Both addresses and the size are multiples of 16 bytes.
template <class T, int kSize>
__device__ void copy_array(T (&to)[kSize], const T* from, Barrier& done) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(to)),
      "l"(from), "n"(sizeof(to)), "r"(shared_address(&done))
      : "memory");
}

// To the same place in both blocks of a cluster, from a map of five dimensions.
__device__ inline void copy_box_to_pair(void* to, const CUtensorMap& map, int first, int last,
                                        Barrier& done) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%3, %5, %5, %5, %4}], [%2], %6;" ::"r"(shared_address(to)),
      "l"(&map), "r"(shared_address(&done)), "r"(first), "r"(last), "r"(0), "h"(std::uint16_t{3})
      : "memory");
}

// A thread's own copies. They end in the order of their groups. Only those of 16 bytes can bypass
// the L1 cache.
template <class T>
__device__ void start_copy(T* to, const T* from) {
  if constexpr (sizeof(T) == 16) {
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;" ::"r"(shared_address(to)),
                 "l"(from)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global.L2::256B [%0], [%1], %2;" ::"r"(shared_address(to)),
                 "l"(from), "n"(sizeof(T))
                 : "memory");
  }
}
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kStillRunning>
__device__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillRunning) : "memory");
}

// Four 8 x 8 matrices of 16-bit values from shared memory. Lane l gives row l % 8 of matrix l / 8.
__device__ inline void load_matrices(std::uint32_t* words, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

}  // namespace trainyard::kernels::hopper
