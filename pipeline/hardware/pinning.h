#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>
#include <vector>

namespace trainyard::hardware {

// Fills dense host tensors with zeros. While the result lives, a GPU copies them at full speed.
// Unlike LibTorch's pinned memory, their size is not rounded up to a power of two.
std::vector<std::shared_ptr<void>> clear_and_pin(std::span<const at::Tensor> tensors,
                                                 at::Device device);

}  // namespace trainyard::hardware
