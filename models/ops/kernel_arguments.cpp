#include "models/ops/kernel_arguments.h"

#include <ATen/ATen.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace trainyard::ops {
namespace {

kernels::Type kernel_type(at::ScalarType type) {
  if (type == at::kBFloat16) return kernels::Type::kBFloat16;
  if (type == at::kHalf) return kernels::Type::kFloat16;
  TORCH_CHECK(type == at::kFloat, "there are no kernels for ", type);
  return kernels::Type::kFloat32;
}

}  // namespace

kernels::Launch launch_for(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_cuda(), "the fused kernels need a GPU");
  const c10::Stream stream = c10::impl::VirtualGuardImpl(at::kCUDA).getStream(tensor.device());
  return {kernel_type(tensor.scalar_type()), static_cast<CUstream_st*>(stream.native_handle())};
}

SumInto::SumInto(const at::Tensor& total, std::int64_t partial_sums) : total_(total) {
  if (total.defined()) scratch_ = total.new_empty({partial_sums, total.numel()});
}

SumInto::SumInto(const Weight& weight, std::int64_t partial_sums) : total_(weight.gradient) {
  if (weight.defined())
    scratch_ = weight.value.new_empty({partial_sums, weight.value.numel()}, at::kFloat);
}

kernels::ColumnSum SumInto::argument() const {
  return {pointer<float>(total_), pointer<float>(scratch_)};
}

}  // namespace trainyard::ops
