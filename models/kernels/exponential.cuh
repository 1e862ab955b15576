#pragma once

namespace trainyard::kernels {

constexpr float kLog2E = 1.4426950408889634F;

__device__ inline float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// exp(x - shift) in two instructions, given shift x log2(e).
__device__ inline float shifted_exp(float x, float shift_log2) {
  return fast_exp2(fmaf(x, kLog2E, -shift_log2));
}

}  // namespace trainyard::kernels
