#pragma once

#include "models/kernels/fp8.h"

namespace trainyard::kernels {

// y = gelu(x + bias), in the tanh form that GPT-2 uses.
void bias_gelu_forward(Launch launch, Extent extent, const void* x, const void* bias, Output y);
void bias_gelu_backward(Launch launch, Extent extent, const void* x, const void* bias,
                        const void* dy, Output dx, ColumnSum dbias);

// A gated linear unit's activation: SiLU makes it SwiGLU, and GELU makes it GeGLU.
enum class Gate : std::uint8_t { kSilu, kGelu };

// y = activation(gate) * up. `extent` is that of y; a row of gate_up holds the gates, then the ups.
void glu_forward(Launch launch, Extent extent, Gate gate, const void* gate_up, Output y);
void glu_backward(Launch launch, Extent extent, Gate gate, const void* gate_up, const void* dy,
                  Output dgate_up);

}  // namespace trainyard::kernels
