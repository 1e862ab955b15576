#pragma once

#include <algorithm>

#include "models/kernels/dispatch.cuh"
#include "models/kernels/hopper/gemm.h"
#include "models/kernels/hopper/wgmma.cuh"
#include "models/kernels/reduce.cuh"

// The frame of the GEMMs. A block stays on its multiprocessor and has three warp groups: one
// loads, and two take tiles in turns, so that one finishes its tile while the other has the tensor
// cores. Two blocks form a cluster, whose tiles lie one above the other and share their loads of b.
//
// An epilogue sees 8 neighbouring columns of a row at a time:
//   kParts                            2 if it takes two GEMMs, of the halves of b
//   kSummed                           what becomes of the values that write() returns
//   start(row, column)                optional: what the sums begin with
//   kInputs, input(row, column, i)    how many other matrices it reads, and where
//   write(row, column, inputs, parts) stores its outputs
namespace trainyard::kernels::hopper {

using Eight = Floats<8>;
using Packed = Pack<Bf16, 8>;

enum class Summed : std::uint8_t { kNot, kByColumn, kByRow };

constexpr int kStepDepth = 64;  // 128 bytes, the width of the swizzle
constexpr int kStages = 5;
constexpr int kPair = 2;
constexpr int kStrip = kColumnMultiple;  // the columns of four neighbouring lanes
constexpr int kThreadRows = 4;
constexpr int kInboxSlots = 6;  // as many as fit beside the stages

__device__ inline std::int64_t at(int row, int width, std::int64_t column) {
  return static_cast<std::int64_t>(row) * width + column;
}

struct Pipeline {
  struct alignas(1024) Stage {
    Bf16 a[kTileHeight * kStepDepth];
    Bf16 b[kTileWidth * kStepDepth];
  };
  Stage stages[kStages];
  // The epilogue's inputs wait here. Loads into registers would wait for each other.
  Packed inbox[kInboxSlots][2 * kWarpGroup];
  Barrier loaded[kStages];
  Barrier consumed[kStages];
};

using Cursor = RingCursor<kStages>;
using Sums = Accumulator<kTileWidth>;

struct Tiling {
  int rows, columns;
  int steps;        // along the depth
  int tile_width;   // in columns of one part
  int second_half;  // the row of b where the second block's load starts, from the first's
  int pairs_down, across;
  int band;  // pairs of tiles whose rows of a stay in the L2 cache while b passes

  __host__ __device__ int count() const { return pairs_down * across; }
  // The first column and row of this block's tile in a pair.
  __device__ int2 corner(int pair) const {
    const int top = pair / (band * across) * band;
    const int height = min(band, pairs_down - top);
    const int within = pair - top * across;
    return {within / height * tile_width,
            static_cast<int>((top + within % height) * kPair + rank_in_cluster()) * kTileHeight};
  }
};

struct Plan {
  CUtensorMap a, b;
  Tiling tiling;
};

Plan plan_for(Gemm gemm, int parts);

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

__device__ inline void load_tiles(const Plan& plan, Pipeline& pipeline) {
  const Tiling& tiling = plan.tiling;
  const int half = static_cast<int>(rank_in_cluster());
  Cursor cursor;
  for (int pair = blockIdx.x / kPair; pair < tiling.count(); pair += gridDim.x / kPair) {
    const int2 corner = tiling.corner(pair);
    for (int step = 0; step < tiling.steps; ++step, cursor.next()) {
      Pipeline::Stage& stage = pipeline.stages[cursor.stage];
      Barrier& loaded = pipeline.loaded[cursor.stage];
      pipeline.consumed[cursor.stage].wait(cursor.parity ^ 1);
      loaded.arrive_expecting(sizeof(stage));
      copy_box(stage.a, plan.a, step * kStepDepth, corner.y, loaded);
      copy_box_to_pair(stage.b + half * (kTileWidth / kPair * kStepDepth), plan.b,
                       step * kStepDepth, (corner.x + half * tiling.second_half) / kStrip, loaded);
    }
  }
}

__device__ inline void release(Pipeline& pipeline, int stage) {
  if (threadIdx.x % kWarp < kPair) pipeline.consumed[stage].arrive_in_block(threadIdx.x % kWarp);
}

// Opens `next_gate`, unless it is 0, as soon as the tensor cores have all of this tile's work.
__device__ inline void multiply_tile(Pipeline& pipeline, Cursor& cursor, int steps, int next_gate,
                                     Sums (&sums)[2]) {
  int previous = 0;
#pragma unroll 1
  for (int step = 0; step < steps; ++step, cursor.next()) {
    pipeline.loaded[cursor.stage].wait(cursor.parity);
    const std::uint64_t a = describe(pipeline.stages[cursor.stage].a);
    const std::uint64_t b = describe(pipeline.stages[cursor.stage].b);
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < kStepDepth / 16; ++k) {
      constexpr int kLowerRows = kTileHeight / 2 * kStepDepth * sizeof(Bf16) / 16;
      wgmma(sums[0], a + 2 * k, b + 2 * k);
      wgmma(sums[1], a + kLowerRows + 2 * k, b + 2 * k);
    }
    wgmma_commit();
    wgmma_wait<1>();
    if (step > 0) release(pipeline, previous);
    previous = cursor.stage;
  }
  if (next_gate != 0) open_gate(next_gate);
  wgmma_wait<0>();
  release(pipeline, previous);
  pin(sums[0]);
  pin(sums[1]);
}

// The rows of b are loaded in an order that makes a thread's columns in a strip neighbours.
__device__ inline float& value_of(Sums (&sums)[2], int thread_row, int strip, int column) {
  return sums[thread_row / 2].values[16 * strip + column / 2 * 4 + thread_row % 2 * 2 + column % 2];
}

__device__ inline Eight eight_of(Sums (&sums)[2], int thread_row, int strip) {
  Eight eight;
#pragma unroll
  for (int i = 0; i < 8; ++i) eight[i] = value_of(sums, thread_row, strip, i);
  return eight;
}

// Each round halves what a lane holds, until it has one column's sum over the warp's rows.
__device__ inline float sum_over_rows(Eight values) {
#pragma unroll
  for (int kept = 4; kept > 0; kept /= 2) {
    const bool upper = (threadIdx.x & (4 * kept)) != 0;
#pragma unroll
    for (int i = 0; i < kept; ++i) {
      const float given = upper ? values[i] : values[i + kept];
      values[i] =
          (upper ? values[i + kept] : values[i]) + __shfl_xor_sync(0xFFFFFFFFU, given, 4 * kept);
    }
  }
  return values[0];
}

// A thread's part of a tile: pieces of 8 columns, in kThreadRows rows and up to kStrips strips.
template <class Epilogue>
struct Share {
  static constexpr int kStrips = kTileWidth / kStrip / Epilogue::kParts;
  static constexpr int kAhead = kInboxSlots / (Epilogue::kInputs > 1 ? Epilogue::kInputs : 1);
  const Tiling& tiling;
  const Epilogue& epilogue;
  Pipeline& pipeline;
  int2 corner;

  __device__ int strips() const { return (tiling.columns - corner.x) / kStrip; }
  __device__ std::int64_t column(int strip) const {
    return corner.x + static_cast<std::int64_t>(threadIdx.x % 4 * 8) + strip * kStrip;
  }
  __device__ int row(int r) const {
    return corner.y + threadIdx.x % kWarpGroup / kWarp * 16 + threadIdx.x % kWarp / 4 + r / 2 * 64 +
           r % 2 * 8;
  }
  __device__ bool holds(int r, int strip) const { return row(r) < tiling.rows && strip < strips(); }
  __device__ Packed& slot(int piece, int input) const {
    return pipeline.inbox[piece % kAhead * Epilogue::kInputs + input][threadIdx.x - kWarpGroup];
  }

  __device__ void fetch(int piece) const {
    if constexpr (Epilogue::kInputs > 0) {
      const int r = piece / kStrips;
      const int strip = piece % kStrips;
#pragma unroll
      for (int i = 0; i < Epilogue::kInputs; ++i) {
        if (r < kThreadRows && holds(r, strip))
          start_copy(&slot(piece, i), epilogue.input(row(r), column(strip), i));
      }
      commit_copies();
    }
  }

  __device__ Eight write(int r, int strip, const Eight* parts) const {
    const int piece = r * kStrips + strip;
    Packed inputs[2];
    if constexpr (Epilogue::kInputs > 0) wait_for_copies<kAhead - 1>();
    Eight result{};
    if (holds(r, strip)) {
#pragma unroll
      for (int i = 0; i < Epilogue::kInputs; ++i) inputs[i] = slot(piece, i);
      result = epilogue.write(row(r), column(strip), inputs, parts);
    }
    fetch(piece + kAhead);
    return result;
  }
};

// All that can happen while the other warp group still has the tensor cores.
template <class Epilogue>
__device__ void begin_tile(const Share<Epilogue>& share, Sums (&sums)[2]) {
  if constexpr (Epilogue::kInputs > 0) {
    const int row = share.corner.y + threadIdx.x % kWarpGroup;
    const int bytes = min(share.strips(), share.kStrips) * kStrip * sizeof(Bf16);
#pragma unroll
    for (int i = 0; i < Epilogue::kInputs; ++i) {
      if (row < share.tiling.rows)
        prefetch_to_l2(share.epilogue.input(row, share.corner.x, i), bytes);
    }
#pragma unroll
    for (int piece = 0; piece < share.kAhead; ++piece) share.fetch(piece);
  }
  if constexpr (requires { share.epilogue.start(0, 0); }) {
#pragma unroll
    for (int piece = 0; piece < kThreadRows * share.kStrips; ++piece) {
      const int r = piece / share.kStrips;
      const int strip = piece % share.kStrips;
      const Eight first = share.epilogue.start(min(share.row(r), share.tiling.rows - 1),
                                               share.column(strip < share.strips() ? strip : 0));
#pragma unroll
      for (int i = 0; i < 8; ++i) value_of(sums, r, strip, i) = first[i];
    }
  }
  pin(sums[0]);
  pin(sums[1]);
}

// Row by row, which needs the fewest registers for addresses: the sums leave only a few.
template <class Epilogue>
__device__ void finish_tile(const Share<Epilogue>& share, Sums (&sums)[2], float* partial_sums) {
  constexpr int kStrips = Share<Epilogue>::kStrips;
  const Tiling& tiling = share.tiling;
  const int lane = threadIdx.x % kWarp;
#pragma unroll
  for (int r = 0; r < kThreadRows; ++r) {
    float by_row = 0.0F;
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const Eight parts[2] = {eight_of(sums, r, strip),
                              eight_of(sums, r, strip + (Epilogue::kParts - 1) * kStrips)};
      const Eight result = share.write(r, strip, parts);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        by_row += result[i];
        if constexpr (Epilogue::kSummed == Summed::kByColumn) {
          float& by_column = value_of(sums, 0, strip, i);  // in the first row's place
          by_column = r == 0 ? result[i] : by_column + result[i];
          pin(by_column);
        }
      }
    }
    if constexpr (Epilogue::kSummed == Summed::kByRow) {
      by_row += __shfl_xor_sync(0xFFFFFFFFU, by_row, 1);
      by_row += __shfl_xor_sync(0xFFFFFFFFU, by_row, 2);
      const std::int64_t line = share.corner.x / kTileWidth;
      if (lane % 4 == 0 && share.row(r) < tiling.rows)
        partial_sums[line * tiling.rows + share.row(r)] = by_row;
    }
  }
  if constexpr (Epilogue::kSummed == Summed::kByColumn) {
    const std::int64_t line = share.corner.y / kTileHeight * 4 + threadIdx.x % kWarpGroup / kWarp;
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const float sum = sum_over_rows(eight_of(sums, 0, strip));
      if (strip < share.strips())
        partial_sums[line * tiling.columns + share.column(strip) + lane / 4] = sum;
    }
  }
}

template <class Epilogue>
__device__ void work_on_tiles(const Tiling& tiling, Pipeline& pipeline, int group,
                              const Epilogue& epilogue, float* partial_sums) {
  const int clusters = gridDim.x / kPair;
  Cursor cursor;
  cursor.skip(group * tiling.steps);
  for (int pair = blockIdx.x / kPair + group * clusters; pair < tiling.count();
       pair += 2 * clusters) {
    const Share<Epilogue> share{tiling, epilogue, pipeline, tiling.corner(pair)};
    Sums sums[2] = {};
    begin_tile(share, sums);
    // Gate 0 is that of __syncthreads.
    if (pair >= clusters) wait_at_gate(1 + group);
    multiply_tile(pipeline, cursor, tiling.steps, pair + clusters < tiling.count() ? 2 - group : 0,
                  sums);
    if (share.corner.y < tiling.rows) finish_tile(share, sums, partial_sums);
    cursor.skip(tiling.steps);
  }
}

#else
#pragma nv_diag_suppress declared_but_not_referenced  // the epilogues' members
#endif

template <class Epilogue>
__global__ void __launch_bounds__(kThreads, 1)
    gemm_kernel(const __grid_constant__ Plan plan, const __grid_constant__ Epilogue epilogue,
                float* partial_sums) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ std::uint8_t shared[];
  auto& pipeline =
      *reinterpret_cast<Pipeline*>(shared + -shared_address(shared) % alignof(Pipeline));
  if (threadIdx.x < kStages) {
    pipeline.loaded[threadIdx.x].initialize(1);
    pipeline.consumed[threadIdx.x].initialize(kPair * kWarpGroup / kWarp);
  }
  sync_cluster();
  const int group = __shfl_sync(0xFFFFFFFFU, threadIdx.x / kWarpGroup, 0);
  if (group == 0) {
    shrink_registers<24>();
    if (threadIdx.x == 0) load_tiles(plan, pipeline);
    __syncwarp();
    sync_cluster();  // no block leaves while the other may still signal to it
  } else {
    grow_registers<240>();
    work_on_tiles(plan.tiling, pipeline, group - 1, epilogue, partial_sums);
    sync_cluster();
  }
#endif
}

template <class Epilogue>
void multiply(const char* name, Launch launch, Gemm gemm, const Epilogue& epilogue,
              float* partial_sums = nullptr) {
  constexpr int kSharedBytes = sizeof(Pipeline) + alignof(Pipeline);
  const auto kernel = gemm_kernel<Epilogue>;
  cudaLaunchAttribute in_pairs{.id = cudaLaunchAttributeClusterDimension};
  in_pairs.val.clusterDim = {kPair, 1, 1};
  cudaLaunchConfig_t config{kPair, kThreads, kSharedBytes, launch.stream, &in_pairs, 1};
  static const int resident = [&] {
    int clusters = 0;
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes),
          "reserving shared memory");
    check(cudaOccupancyMaxActiveClusters(&clusters, kernel, &config), "the occupancy query");
    return clusters;
  }();
  const Plan plan = plan_for(gemm, Epilogue::kParts);
  config.gridDim = kPair * std::min(resident, plan.tiling.count());
  check(cudaLaunchKernelEx(&config, kernel, plan, epilogue, partial_sums), name);
}

}  // namespace trainyard::kernels::hopper
