#pragma once

#include <ATen/core/Tensor.h>

namespace trainyard::ops {

// How a flat run of tokens divides into sequences, which do not attend to each other. All have the
// same length, padding included.
struct Segments {
  at::Tensor offsets;  // int32 [count + 1], on the device: flash attention's cu_seqlens
  std::int64_t length = 0;

  [[nodiscard]] std::int64_t count() const { return offsets.numel() - 1; }
};

}  // namespace trainyard::ops
