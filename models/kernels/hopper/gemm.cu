#include <array>

#include "models/kernels/hopper/gemm.cuh"

namespace trainyard::kernels::hopper {
namespace {

__device__ constexpr bool kCompiled =
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    true;
#else
    false;
#endif

// So much of a is worked through at a time, to stay in the L2 cache while b passes by.
constexpr std::int64_t kBandBytes = std::int64_t{8} << 20;

// The host reads from its attributes which of its builds the GPU would run.
__global__ void __launch_bounds__(kCompiled ? kThreads : kWarp) witness_kernel() {}

// Asking the runtime for it spares linking to the driver, which a machine without a GPU lacks.
auto* encoder() {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                         cudaEnableDefault),
        "finding cuTensorMapEncodeTiled");
#else
  check(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault),
        "finding cuTensorMapEncodeTiled");
#endif
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

template <std::size_t kRank>
CUtensorMap map_of(const void* matrix, std::array<cuuint64_t, kRank> sizes,
                   std::array<cuuint64_t, kRank - 1> strides, std::array<cuuint32_t, kRank> box) {
  static auto* const encode = encoder();
  std::array<cuuint32_t, kRank> dense;
  dense.fill(1);
  CUtensorMap map;
  const CUresult status =
      encode(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, kRank, const_cast<void*>(matrix), sizes.data(),
             strides.data(), box.data(), dense.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
             CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    throw std::runtime_error("cuTensorMapEncodeTiled failed with code " + std::to_string(status));
  }
  return map;
}

}  // namespace

bool available() {
  static const bool here = [] {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, witness_kernel), "the kernel query");
    return attributes.maxThreadsPerBlock == kThreads;
  }();
  return here;
}

Plan plan_for(Gemm gemm, int parts) {
  const cuuint64_t depth = gemm.depth;
  const cuuint64_t row = depth * sizeof(Bf16);
  const int width = kTileWidth / parts;
  // Row 8 q + 2 j + e of each strip of b arrives as row 8 j + 2 q + e, whose sums lane q holds.
  return {
      map_of<2>(gemm.a, {depth, static_cast<cuuint64_t>(gemm.rows)}, {row},
                {kStepDepth, kTileHeight}),
      map_of<5>(gemm.b, {depth, 2, 4, 4, static_cast<cuuint64_t>(parts * gemm.columns / kStrip)},
                {row, 8 * row, 2 * row, kStrip * row},
                {kStepDepth, 2, 4, 4, kTileWidth / kPair / kStrip}),
      {.rows = static_cast<int>(gemm.rows),
       .columns = static_cast<int>(gemm.columns),
       .steps = static_cast<int>(ceil_div(gemm.depth, kStepDepth)),
       .tile_width = width,
       .second_half = parts == 1 ? kTileWidth / kPair : static_cast<int>(gemm.columns),
       .pairs_down = static_cast<int>(ceil_div(gemm.rows, kPair * kTileHeight)),
       .across = static_cast<int>(ceil_div(gemm.columns, width)),
       .band = static_cast<int>(
           std::clamp<std::int64_t>(kBandBytes / (kPair * kTileHeight * row), 1, 64))}};
}

}  // namespace trainyard::kernels::hopper
