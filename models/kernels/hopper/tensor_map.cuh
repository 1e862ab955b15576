#pragma once

#include <cuda.h>

#include <array>

#include "models/kernels/dispatch.cuh"

namespace trainyard::kernels::hopper {

// Asking the runtime for it spares linking to the driver, which a machine without a GPU lacks.
inline auto* tensor_map_encoder() {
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

// For TMA copies of boxes of bf16, whose rows are 128 swizzled bytes. The innermost dimension comes
// first, and the strides are in bytes. What lies outside the sizes arrives as zeros.
template <std::size_t kRank>
CUtensorMap map_of(const void* matrix, std::array<cuuint64_t, kRank> sizes,
                   std::array<cuuint64_t, kRank - 1> strides, std::array<cuuint32_t, kRank> box) {
  static auto* const encode = tensor_map_encoder();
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

}  // namespace trainyard::kernels::hopper
