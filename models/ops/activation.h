#pragma once

#include "models/ops/weight.h"

namespace trainyard::ops {

// gelu(x + bias), in the tanh form that GPT-2 uses.
at::Tensor bias_gelu(Backend backend, const at::Tensor& x, const Weight& bias);

// silu(gate) * up, for the two halves of the last dimension.
at::Tensor swiglu(Backend backend, const at::Tensor& gate_up);

}  // namespace trainyard::ops
