#pragma once

#include <cuda_fp8.h>

#include "models/kernels/fp8.h"
#include "models/kernels/pack.cuh"
#include "models/kernels/reduce.cuh"

// What the kernels that write FP8 share.
namespace trainyard::kernels {

#if __CUDA_ARCH__ >= 890

__device__ inline uint2 to_fp8(const Floats<8>& values, float factor, bool is_gradient) {
  const auto word = [&](int i, __nv_fp8_interpretation_t format) {
    const auto two = [&](int first) -> unsigned {
      return __nv_cvt_float2_to_fp8x2({values[first] * factor, values[first + 1] * factor},
                                      __NV_SATFINITE, format);
    };
    return __byte_perm(two(i), two(i + 2), 0x5410);
  };
  return is_gradient ? uint2{word(0, __NV_E5M2), word(4, __NV_E5M2)}
                     : uint2{word(0, __NV_E4M3), word(4, __NV_E4M3)};
}

// Byte `column` of each of four rows.
__device__ inline unsigned column_of(const uint2* rows, int column) {
  const auto word = [&](int row) { return column < 4 ? rows[row].x : rows[row].y; };
  const unsigned interleave = column % 4 < 2 ? 0x5140 : 0x7362;
  return __byte_perm(__byte_perm(word(0), word(1), interleave),
                     __byte_perm(word(2), word(3), interleave), column % 2 == 0 ? 0x5410 : 0x7632);
}

// Floats that are not negative order like their bits. Few warps have anything new to tell.
__device__ inline void note_magnitude(Fp8Scale* scale, float largest) {
  largest = warp_reduce<Max>(largest);
  if ((threadIdx.y * blockDim.x + threadIdx.x) % kWarp == 0 && largest > __ldcg(&scale->seen)) {
    atomicMax(reinterpret_cast<int*>(&scale->seen), __float_as_int(largest));
  }
}

#endif

}  // namespace trainyard::kernels
