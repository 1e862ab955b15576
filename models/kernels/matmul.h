#pragma once

#include <array>
#include <cstddef>
#include <map>

#include "models/kernels/fp8.h"

namespace trainyard::kernels {

// out [rows, columns] = alpha a [rows, depth] x b [depth, columns] + bias + beta addend, summed in
// fp32.
struct Matmul {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  std::int64_t batch = 1;  // so many of each matrix lie one behind the other
  const void* a = nullptr;
  bool a_transposed = false;  // stored as [depth, rows]
  const void* b = nullptr;
  bool b_transposed = false;     // stored as [columns, depth]
  std::int64_t b_stride = 0;     // between its stored rows; 0 if they are dense
  const void* bias = nullptr;    // [columns], optional
  const void* addend = nullptr;  // like out, optional; may be out itself
  float alpha = 1;
  float beta = 1;
  // Optional, on the device: alpha and beta instead. With a beta of 0 the addend is not read.
  const float* factors = nullptr;
  void* out = nullptr;
  bool fp32_out = false;
  // With scales a and b are in FP8, and of the two only b is transposed.
  const Fp8Scale* a_scale = nullptr;
  const Fp8Scale* b_scale = nullptr;
  bool a_is_gradient = false;
};

constexpr std::size_t kMatmulWorkspaceBytes = std::size_t{32} << 20U;

// The cuBLASLt algorithms that have proved fastest, by shape.
struct GemmAutotuner {
  using Shape = std::array<std::int64_t, 18>;
  using Algorithm = std::array<std::uint64_t, 8>;  // the bytes of a cublasLtMatmulAlgo_t

  // A new shape of up to so many multiplications is run with several algorithms. Their sums are
  // added several times over, so the operands must be zeros.
  double measures_up_to = 0;
  std::map<Shape, Algorithm> fastest;
};

// Through cuBLASLt, which unlike ATen can add a residual that is not also the output.
// The pointers need only their element's alignment. A shape that `autotuner` does not know, or any
// if it is null, takes cuBLASLt's first choice.
void matmul(Launch launch, const Matmul& gemm, void* workspace, GemmAutotuner* autotuner);

}  // namespace trainyard::kernels
