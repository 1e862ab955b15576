#pragma once

#include <ATen/core/Tensor.h>

#include "models/kernels/materialize.h"

namespace trainyard::ops {

// A matrix in 4-bit NormalFloat, as bitsandbytes has it. Row by row, its values form blocks of 64,
// and each is one of 16 levels times its block's largest magnitude, the absmax. With double
// quantization, a block's absmax is in turn code_levels[its code] x a scale + offset.
struct Nf4 {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  at::Tensor packed;  // uint8: two values each, the first in the high half
  at::Tensor levels;  // fp32, as are the others but `codes`
  at::Tensor scales;  // one for each 256 blocks; without double quantization, each block's absmax
  at::Tensor codes = {};  // uint8, one for each block. From here on only with double quantization
  at::Tensor code_levels = {};
  at::Tensor offset = {};  // a scalar

  static Nf4 zeros(at::IntArrayRef shape, bool double_quantized, at::Device device);

  // From a matrix of any floating type on the same device, a few rows at a time.
  void quantize(const at::Tensor& matrix) const;
  // fp32, in plain LibTorch.
  [[nodiscard]] at::Tensor dequantized() const;
  [[nodiscard]] kernels::Nf4Matrix argument() const;
};

}  // namespace trainyard::ops
