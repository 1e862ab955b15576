#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "models/kernels/launch.h"
#include "models/kernels/pack.cuh"

namespace trainyard::kernels {

inline void check(cudaError_t status, const char* what) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string(what) + " failed: " + cudaGetErrorString(status));
  }
}

inline void check_launch(const char* kernel) { check(cudaGetLastError(), kernel); }

__host__ __device__ constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return (a + b - 1) / b;
}

inline int device_attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  check(cudaDeviceGetAttribute(&value, attribute, device), "cudaDeviceGetAttribute");
  return value;
}

// How many blocks run at once. A looping kernel with this grid has no idle tail.
template <class Kernel>
std::int64_t resident_blocks(Kernel kernel, int threads) {
  int per_multiprocessor = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_multiprocessor, kernel, threads, 0),
        "the occupancy query");
  return per_multiprocessor * device_attribute(cudaDevAttrMultiProcessorCount);
}

// Calls body.operator()<T>() for the element type.
template <class Body>
void for_type(Type type, Body body) {
  switch (type) {
    case Type::kFloat32:
      return body.template operator()<float>();
    case Type::kBFloat16:
      return body.template operator()<__nv_bfloat16>();
    case Type::kFloat16:
      return body.template operator()<__half>();
  }
}

// Calls body.operator()<T, N>() with 16-byte packs where they divide `run`, else single elements.
template <class Body>
void for_pack(Type type, std::int64_t run, Body body) {
  for_type(type, [&]<class T>() {
    if (run % kWidePack<T> == 0) {
      body.template operator()<T, kWidePack<T>>();
    } else {
      body.template operator()<T, 1>();
    }
  });
}

}  // namespace trainyard::kernels
