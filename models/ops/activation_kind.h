#pragma once

#include <cstdint>

namespace trainyard::ops {

// GELU is always the tanh form. SwiGLU is silu(gate) * up, and GeGLU is gelu(gate) * up.
enum class Activation : std::uint8_t { kGelu, kSwiGlu, kGeGlu };

constexpr bool is_gated(Activation activation) { return activation != Activation::kGelu; }

}  // namespace trainyard::ops
