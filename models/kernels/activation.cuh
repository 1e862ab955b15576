#pragma once

#include "models/kernels/activation.h"
#include "models/kernels/pack.cuh"

// The activations and their gradients, in fp32 and as exact as a result in T needs.
namespace trainyard::kernels {

template <class T>
__device__ float sigmoid(float x) {
#if __CUDA_ARCH__ >= 750
  if constexpr (std::is_same_v<T, __nv_bfloat16>) {  // 11 bits are right, and bf16 keeps 8
    float tanh;
    asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(0.5F * x));
    return fmaf(tanh, 0.5F, 0.5F);
  }
#endif
  return __fdividef(1.0F, 1.0F + __expf(-x));
}

// (1 + tanh(u)) / 2 = sigmoid(2u), so gelu(z) = z sigmoid(kLinear z + kCubic z^3).
constexpr float kLinear = 1.5957691216057308F;  // 2 sqrt(2 / pi)
constexpr float kCubic = kLinear * 0.044715F;

template <class T>
__device__ float gelu_gate(float z) {
  return sigmoid<T>(z * (kLinear + kCubic * (z * z)));
}

template <class T>
__device__ float gelu(float z) {
  return z * gelu_gate<T>(z);
}

template <class T>
__device__ float gelu_slope(float z) {
  const float gate = gelu_gate<T>(z);
  const float value = z * gate;
  return gate + (value - value * gate) * (kLinear + 3.0F * kCubic * (z * z));
}

// Whatever is not used costs nothing.
struct Gated {
  float value, by_gate, by_up;
};

template <class T, Gate kGate>
__device__ Gated glu(float gate, float up) {
  if constexpr (kGate == Gate::kGelu) {
    return {gelu<T>(gate) * up, up * gelu_slope<T>(gate), gelu<T>(gate)};
  } else {
    const float open = sigmoid<T>(gate);
    return {gate * open * up, up * open * (1.0F + gate * (1.0F - open)), gate * open};
  }
}

// Calls body.operator()<kGate>().
template <class Body>
void for_gate(Gate gate, Body body) {
  if (gate == Gate::kGelu) {
    body.template operator()<Gate::kGelu>();
  } else {
    body.template operator()<Gate::kSilu>();
  }
}

}  // namespace trainyard::kernels
