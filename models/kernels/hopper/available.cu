#include <cstdlib>

#include "models/kernels/dispatch.cuh"
#include "models/kernels/hopper/available.h"

namespace trainyard::kernels::hopper {
namespace {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr int kWitness = 64;
#else
constexpr int kWitness = 32;
#endif

// The host reads from its attributes which of its builds the GPU would run.
__global__ void __launch_bounds__(kWitness) witness_kernel() {}

}  // namespace

bool available() {
  static const bool here = [] {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, witness_kernel), "the kernel query");
    return attributes.maxThreadsPerBlock == 64 &&
           std::getenv("TRAINYARD_NO_HOPPER_KERNELS") == nullptr;
  }();
  return here;
}

}  // namespace trainyard::kernels::hopper
