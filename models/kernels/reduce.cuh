#pragma once

namespace trainyard::kernels {

constexpr int kWarp = 32;

struct Sum {
  static constexpr float kIdentity = 0.0F;
  __device__ static float combine(float a, float b) { return a + b; }
};

struct Max {
  static constexpr float kIdentity = -3.0e38F;  // finite, so that kIdentity - kIdentity is no NaN
  __device__ static float combine(float a, float b) { return fmaxf(a, b); }
};

template <class Op>
__device__ float warp_reduce(float value) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = Op::combine(value, __shfl_xor_sync(0xFFFFFFFFU, value, distance));
  }
  return value;
}

// For one-dimensional blocks of whole warps. Every thread gets the result.
template <class Op>
__device__ float block_reduce(float value) {
  __shared__ float of_warp[kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  value = warp_reduce<Op>(value);
  __syncthreads();  // an earlier call may still be reading
  if (lane == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  return warp_reduce<Op>(lane < blockDim.x / kWarp ? of_warp[lane] : Op::kIdentity);
}

}  // namespace trainyard::kernels
