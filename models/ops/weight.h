#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace trainyard::kernels {
struct GemmAutotuner;
}

namespace trainyard::ops {

// kReference is plain LibTorch on any device; kFused is our CUDA kernels.
enum class Backend : std::uint8_t { kReference, kFused };

// Views into the flat buffers of a ParameterStore. An empty Weight is an absent bias.
struct Weight {
  at::Tensor value;     // working precision
  at::Tensor gradient;  // fp32; backward adds to it. Undefined in a model that is not trained
  at::Tensor fp8_scales = {};  // with these, the fused GEMMs are in FP8; see Fp8Scales
  kernels::GemmAutotuner* autotuner = nullptr;  // the store's, for those GEMMs

  [[nodiscard]] bool defined() const { return value.defined(); }

  [[nodiscard]] Weight without_fp8() const { return {value, gradient, {}, autotuner}; }

  // The value for a reference op: autograd adds whatever reaches it to `gradient`.
  [[nodiscard]] at::Tensor tracked() const;
};

}  // namespace trainyard::ops
