#include <cuda_runtime.h>

#include "models/kernels/probe.h"

namespace trainyard::kernels {
namespace {

__global__ void empty_kernel() {}

}  // namespace

bool compiled_for_this_gpu() {
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, empty_kernel);
  return cudaGetLastError() == cudaSuccess;
}

}  // namespace trainyard::kernels
