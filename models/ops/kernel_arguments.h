#pragma once

#include <ATen/core/Tensor.h>

#include "models/kernels/launch.h"
#include "models/ops/weight.h"

// From tensors to the pointers, sizes and stream that kernels take.
namespace trainyard::ops {

// The tensor's type, and the current stream of its GPU.
kernels::Launch launch_for(const at::Tensor& tensor);

// All but the last dimension count as rows.
inline kernels::Extent extent_of(const at::Tensor& tensor) {
  return {tensor.numel() / tensor.size(-1), tensor.size(-1)};
}

// Null for an undefined tensor.
template <class T = void>
T* pointer(const at::Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  TORCH_CHECK(tensor.is_cuda() && tensor.is_contiguous(), "kernels take dense CUDA tensors");
  if constexpr (std::is_void_v<T>) {
    return tensor.data_ptr();
  } else {
    return tensor.data_ptr<T>();
  }
}

// Owns the scratch memory of a kernel's sum over rows into `total`, which may be undefined.
class SumInto {
 public:
  explicit SumInto(const at::Tensor& total, std::int64_t partial_sums = kernels::kMaxPartialSums);
  // Into the weight's gradient, for a kernel that writes its partial sums even if that is frozen.
  explicit SumInto(const Weight& weight, std::int64_t partial_sums = kernels::kMaxPartialSums);
  [[nodiscard]] kernels::ColumnSum argument() const;

 private:
  at::Tensor total_;
  at::Tensor scratch_;
};

}  // namespace trainyard::ops
