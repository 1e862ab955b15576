#pragma once

#include <ATen/core/Tensor.h>

#include "models/ops/operand.h"

namespace trainyard::ops {

// The scales of all FP8 matrices: a kernels::Fp8Scale for each ops::Role of each weight.
class Fp8Scales {
 public:
  Fp8Scales(std::int64_t weights, at::Device device);

  [[nodiscard]] const at::Tensor& all() const { return all_; }
  [[nodiscard]] at::Tensor of(std::int64_t weight) const { return all_[weight]; }
  // [weights, 3]. All that lasts from step to step; call rescale() after changing them.
  [[nodiscard]] at::Tensor amax() const;

  // To guesses, which serve for a trial pass.
  void reset() const;
  // Takes in what has been seen since the last call. It does not wait for the device.
  void update() const;
  // Drops that, if the scalar `skipped` is not 0: one wild step would flush many later ones to
  // zero.
  void forget_if(const at::Tensor& skipped) const;
  void rescale() const;

 private:
  [[nodiscard]] at::Tensor field(std::size_t byte_offset) const;

  at::Tensor all_;
  at::Tensor guesses_;  // by role, as are the next
  at::Tensor targets_;  // the most that an amax is stored as
};

// A frozen matrix is cast once, by a scale of its own. The first makes room, and the second casts.
Operand empty_frozen_cast(const at::Tensor& matrix);
void cast_frozen(const at::Tensor& matrix, const Operand& cast);

}  // namespace trainyard::ops
