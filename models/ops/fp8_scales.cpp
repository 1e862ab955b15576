#include "models/ops/fp8_scales.h"

#include <ATen/ATen.h>

#include <cstddef>

#include "models/kernels/fp8.h"

namespace trainyard::ops {

using kernels::Fp8Scale;

constexpr float kLargestE4m3 = 448;
constexpr double kNothing = 0x1p-60;

// e4m3 ends at 448 and e5m2 at 57,344. The room above an amax is for what the next step may bring:
// little for weights, which move slowly, and much for gradients, whose format has range to spare.
Fp8Scales::Fp8Scales(std::int64_t weights, at::Device device)
    : all_(at::zeros({weights, 3, sizeof(Fp8Scale) / sizeof(float)},
                     at::dtype(at::kFloat).device(device))),
      guesses_(at::tensor({32.0F, 1.0F, 0x1p-6F}).to(device)),
      targets_(at::tensor({kLargestE4m3 / 2, kLargestE4m3 / 1.25F, 57344.0F / 16}).to(device)) {
  reset();
}

at::Tensor Fp8Scales::field(std::size_t byte_offset) const {
  return all_.select(2, static_cast<std::int64_t>(byte_offset / sizeof(float)));
}

at::Tensor Fp8Scales::amax() const { return field(offsetof(Fp8Scale, amax)); }

void Fp8Scales::reset() const {
  all_.zero_();
  rescale();
}

void Fp8Scales::update() const {
  constexpr double kMemory = 0.95;  // an amax is half forgotten after 14 steps
  const at::Tensor seen = field(offsetof(Fp8Scale, seen));
  amax().copy_(at::maximum(amax() * kMemory, seen.nan_to_num(0, 0, 0)));
  seen.zero_();
  rescale();
}

void Fp8Scales::forget_if(const at::Tensor& skipped) const {
  field(offsetof(Fp8Scale, seen)).masked_fill_(skipped.ne(0), 0);
}

// Powers of two, so that scaling itself rounds nothing.
void Fp8Scales::rescale() const {
  const at::Tensor expected = at::where(amax() > kNothing, amax(), guesses_);
  field(offsetof(Fp8Scale, unit)).copy_((expected / targets_).log2_().ceil_().exp2_());
}

Operand empty_frozen_cast(const at::Tensor& matrix) {
  Operand cast =
      Operand::empty(matrix, matrix.size(1), {Fp8Scales(1, matrix.device()).of(0)}, Role::kWeight);
  cast.cast_from(matrix);
  return cast;
}

void cast_frozen(const at::Tensor& matrix, const Operand& cast) {
  const at::Tensor amax = matrix.abs().max().to(at::kFloat).clamp_min(kNothing);
  cast.scale[offsetof(Fp8Scale, unit) / sizeof(float)].copy_(amax / kLargestE4m3);
  cast.cast_from(matrix);
}

}  // namespace trainyard::ops
