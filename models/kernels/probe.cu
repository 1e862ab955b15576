#include <cuda_runtime.h>

#include "models/kernels/probe.h"

namespace trainyard::kernels {
namespace {

__global__ void empty_kernel() {}

}  // namespace

int capability_compiled_for() {
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, empty_kernel);
  return cudaGetLastError() == cudaSuccess ? attributes.ptxVersion : 0;
}

}  // namespace trainyard::kernels
