#pragma once

#include "models/kernels/launch.h"

namespace trainyard::kernels {

// An element is dropped if scramble(scramble(its index in the sequence + salt) ^ key) < threshold,
// in 32 bits, where scramble is twice x = (x >> 16 ^ x) * kScrambleFactor, then x >> 16 ^ x.
constexpr std::uint32_t kScrambleFactor = 0x45D9F3B;

struct DropoutMask {
  const std::int32_t* keys;       // of each row's sequence
  const std::int32_t* positions;  // of each row in its sequence
  std::uint32_t salt;
  std::uint32_t threshold;
  float scale;  // of what is kept
};

// y = residual + dropout(x). `residual` may be null.
void dropout(Launch launch, Extent extent, DropoutMask mask, const void* x, const void* residual,
             void* y);

}  // namespace trainyard::kernels
