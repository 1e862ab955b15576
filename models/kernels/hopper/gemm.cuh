#pragma once

#include <algorithm>

#include "models/kernels/dispatch.cuh"
#include "models/kernels/hopper/epilogue.cuh"

// The frame of the GEMMs. A block stays on its multiprocessor and has three warp groups: one
// loads, and two take tiles in turns, so that one finishes its tile while the other has the tensor
// cores. Two blocks form a cluster, whose tiles lie one above the other and share their loads of b.
namespace trainyard::kernels::hopper {

constexpr int kStepDepth = 64;  // 128 bytes, the width of the swizzle
constexpr int kStages = 5;
constexpr int kPair = 2;

struct Pipeline {
  struct alignas(1024) Stage {
    Bf16 a[kTileHeight * kStepDepth];
    Bf16 b[kTileWidth * kStepDepth];
  };
  Stage stages[kStages];
  Inbox inbox;
  Barrier loaded[kStages];
  Barrier consumed[kStages];
};

using Cursor = RingCursor<kStages>;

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

template <bool kFp8>
__device__ void load_tiles(const Plan& plan, Pipeline& pipeline) {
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
      if constexpr (kFp8) {
        copy_box_5d(stage.a, plan.a, step * kStepDepth, corner.y / kFp8RowMultiple, loaded);
      } else {
        copy_box(stage.a, plan.a, step * kStepDepth, corner.y, loaded);
      }
      copy_box_to_pair(stage.b + half * (kTileWidth / kPair * kStepDepth), plan.b,
                       step * kStepDepth, (corner.x + half * tiling.second_half) / kStrip, loaded);
    }
  }
}

__device__ inline void release(Pipeline& pipeline, int stage) {
  if (threadIdx.x % kWarp < kPair) pipeline.consumed[stage].arrive_in_block(threadIdx.x % kWarp);
}

// Opens `next_gate`, unless it is 0, as soon as the tensor cores have all of this tile's work.
template <bool kFp8, bool kOfGradient>
__device__ void multiply_tile(Pipeline& pipeline, Cursor& cursor, int steps, int next_gate,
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
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if constexpr (kFp8) {
          wgmma_fp8<kOfGradient>(sums[half], a + half * kLowerRows + 2 * k, b + 2 * k);
        } else {
          wgmma(sums[half], a + half * kLowerRows + 2 * k, b + 2 * k);
        }
      }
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

template <bool kFp8, class Epilogue>
__device__ void work_on_tiles(const Tiling& tiling, Pipeline& pipeline, int group,
                              const Epilogue& epilogue, const Results& results) {
  const int clusters = gridDim.x / kPair;
  Share<Epilogue, kFp8> share(epilogue, results, pipeline.inbox);
  Cursor cursor;
  cursor.skip(group * tiling.steps);
  for (int pair = blockIdx.x / kPair + group * clusters; pair < tiling.count();
       pair += 2 * clusters) {
    Sums sums[2] = {};
    share.begin(tiling.corner(pair), sums);
    // Gate 0 is that of __syncthreads.
    if (pair >= clusters) wait_at_gate(1 + group);
    multiply_tile<kFp8, Epilogue::kIsGradient>(
        pipeline, cursor, tiling.steps, pair + clusters < tiling.count() ? 2 - group : 0, sums);
    share.finish(sums);
    cursor.skip(tiling.steps);
  }
  if constexpr (kFp8) note_magnitude(results.out.scale, share.largest());
}

#else
#pragma nv_diag_suppress declared_but_not_referenced  // the epilogues' members
#endif

template <class Epilogue, bool kFp8>
__global__ void __launch_bounds__(kThreads, 1)
    gemm_kernel(const __grid_constant__ Plan plan, const __grid_constant__ Epilogue epilogue,
                const __grid_constant__ Results results) {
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
    if (threadIdx.x == 0) load_tiles<kFp8>(plan, pipeline);
    __syncwarp();
    sync_cluster();  // no block leaves while the other may still signal to it
  } else {
    grow_registers<240>();
    work_on_tiles<kFp8>(plan.tiling, pipeline, group - 1, epilogue, results);
    sync_cluster();
  }
#endif
}

template <bool kFp8 = false, class Epilogue>
void multiply(const char* name, Launch launch, Gemm gemm, const Epilogue& epilogue, Output out,
              void* saved, float* partial_sums = nullptr) {
  constexpr int kSharedBytes = sizeof(Pipeline) + alignof(Pipeline);
  const auto kernel = gemm_kernel<Epilogue, kFp8>;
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
  const Results results{
      plan.tiling.rows, plan.tiling.columns, gemm.a_scale, gemm.b_scale, out, saved, partial_sums};
  check(cudaLaunchKernelEx(&config, kernel, plan, epilogue, results), name);
}

}  // namespace trainyard::kernels::hopper
