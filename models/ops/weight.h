#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "models/ops/nf4.h"

namespace trainyard::kernels {
struct GemmAutotuner;
}

namespace trainyard::ops {

// kReference is plain LibTorch on any device; kFused is our CUDA kernels.
enum class Backend : std::uint8_t { kReference, kFused };

struct Operand;

// Some rows of a frozen matrix, in any floating type or quantized.
using StoredRows = std::variant<at::Tensor, Nf4>;

// The tensors of a ParameterStore, as ops take them. An empty Weight is an absent bias.
struct Weight {
  at::Tensor value;            // working precision. Of a compressed matrix, it has only the shape
  at::Tensor gradient;         // fp32; backward adds to it. Undefined if the weight is not trained
  at::Tensor fp8_scales = {};  // with these, the fused GEMMs are in FP8; see Fp8Scales
  kernels::GemmAutotuner* autotuner = nullptr;  // the store's, for those GEMMs
  // A frozen matrix that is kept in less than the working precision, from the top down.
  std::vector<StoredRows> compressed;
  std::shared_ptr<const Operand> in_fp8 = nullptr;  // a frozen matrix, cast once
  bool splits_inputs = false;  // all of it is compressed to bf16, and may go to split_gemm
  // If defined, the fused GEMM multiplies the old gradient by its second value; see ParameterStore.
  at::Tensor gradient_factors = {};

  [[nodiscard]] bool defined() const { return value.defined(); }
  [[nodiscard]] bool is_compressed() const { return !compressed.empty(); }

  // The value for a reference op: autograd adds whatever reaches it to `gradient`.
  [[nodiscard]] at::Tensor tracked() const;
};

}  // namespace trainyard::ops
