#include "models/parameters/frozen_weights.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "models/ops/fp8_scales.h"

namespace trainyard::models {
namespace {

constexpr std::int64_t kAlignment = 256;  // in bytes, as the GEMMs like it

}  // namespace

FrozenWeights::FrozenWeights(const ParameterLayout& layout, const Placement& placement,
                             const Shard& shard, bool in_fp8)
    : placement_(placement), shard_(shard), with_cast_(layout.buckets().size()) {
  const at::TensorOptions bytes = at::dtype(at::kByte).device(placement.device);
  if (shard.of_weights) slots_.emplace(layout.buckets().size(), bytes);
  for (std::size_t index = 0; index < layout.stacks().size(); ++index) {
    const Parameter& stack = layout.stacks()[index];
    if (stack.trainable) continue;
    ops::Weight& weight = stacks_[stack.name] = allocate(stack, layout.parts_of(index));
    if (!in_fp8 || !stack.takes_fp8()) continue;
    ops::Operand cast = ops::empty_frozen_cast(weight.value);
    for (at::Tensor* tensor : {&cast.values, &cast.transposed})
      *tensor = placed(*tensor, stack.bucket);
    weight.in_fp8 = std::make_shared<ops::Operand>(cast);
    with_cast_[stack.bucket].push_back(weight);
  }
  for (std::size_t bucket = 0; slots_ && bucket < layout.buckets().size(); ++bucket) {
    const std::int64_t size = whole(bucket).numel();
    const std::int64_t each = ((size / kAlignment) + shard.count - 1) / shard.count * kAlignment;
    slots_->extend(bucket, (each * shard.count) - size);
    pieces_.push_back(at::zeros({each}, bytes));
  }
}

at::Tensor FrozenWeights::placed(const at::Tensor& zeros, std::size_t bucket) {
  if (!slots_ || !zeros.defined()) return zeros;
  const auto bytes = static_cast<std::int64_t>(zeros.nbytes());
  return slots_->extend(bucket, (bytes + kAlignment - 1) / kAlignment * kAlignment)
      .narrow(0, 0, bytes)
      .view(zeros.scalar_type())
      .view(zeros.sizes());
}

ops::Weight FrozenWeights::allocate(const Parameter& stack, std::span<const Parameter> parts) {
  const at::TensorOptions working = at::dtype(placement_.precision).device(placement_.device);
  const auto is_compressed = [&](const Parameter& part) {
    return part.is_compressed(placement_.precision);
  };
  if (std::ranges::none_of(parts, is_compressed)) {
    const at::Tensor all = placed(at::zeros(stack.shape, working), stack.bucket);
    for (const Parameter& part : parts) values_[part.name] = part.in(all.flatten());
    return {all, {}};
  }
  ops::Weight weight{at::zeros({}, working).expand(stack.shape), {}};
  weight.splits_inputs =
      placement_.has_bf16_gemm && std::ranges::all_of(parts, [](const Parameter& part) {
        return part.storage == Storage::kBFloat16;
      });
  for (const Parameter& part : parts) {
    if (is_quantized(part.storage)) {
      auto matrix = ops::Nf4::zeros(part.shape, part.storage == Storage::kNf4, placement_.device);
      for (at::Tensor* large : {&matrix.packed, &matrix.scales, &matrix.codes})
        *large = placed(*large, stack.bucket);
      values_[part.name] = weight.compressed.emplace_back(matrix);
      continue;
    }
    const at::Tensor padded = placed(at::zeros(parts.size() == 1 ? stack.shape : part.shape,
                                               working.dtype(part.kept_as(placement_.precision))),
                                     stack.bucket);
    weight.compressed.emplace_back(padded);
    values_[part.name] = padded.narrow(0, 0, part.shape[0]);
  }
  return weight;
}

void FrozenWeights::keep(std::size_t bucket) const {
  for (const ops::Weight& weight : with_cast_.at(bucket))
    ops::cast_frozen(weight.value, *weight.in_fp8);
  if (!slots_) return;
  const std::int64_t each = piece(bucket).numel();
  piece(bucket).copy_(whole(bucket).narrow(0, shard_.index * each, each));
}

}  // namespace trainyard::models
