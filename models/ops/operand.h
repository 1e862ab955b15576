#pragma once

#include <ATen/core/Tensor.h>

#include "models/kernels/fp8.h"
#include "models/ops/projection.h"

namespace trainyard::ops {

// The three matrices of a linear layer, in the order of their scales.
enum class Role : std::uint8_t { kInput, kWeight, kGradient };

// A matrix [..., columns] as the GEMMs read it: in the working type, or in FP8 with the other forms
// that its readers need.
struct Operand {
  at::Tensor values;
  at::Tensor transposed = {};
  at::Tensor scale = {};  // a kernels::Fp8Scale; undefined outside FP8
  Role role = Role::kInput;
  at::Tensor uncast = {};

  // With the rows, device and working type of `like`, for a kernel to fill.
  static Operand empty(const at::Tensor& like, std::int64_t columns, const Fp8Forms& forms,
                       Role role);
  // Outside FP8 this is x itself. If `column_sums` is defined, x's are added to it.
  static Operand of(const at::Tensor& x, const Fp8Forms& forms, Role role,
                    const at::Tensor& column_sums = {});

  // Fills an operand in FP8.
  void cast_from(const at::Tensor& x, const at::Tensor& column_sums = {}) const;
  [[nodiscard]] const at::Tensor& in_working_type() const { return is_fp8() ? uncast : values; }
  [[nodiscard]] bool is_fp8() const { return scale.defined(); }
  [[nodiscard]] kernels::Output output() const;
  // Without what backward does not read.
  [[nodiscard]] Operand for_backward() const;
};

// A layer's input. If its producer has written it in FP8, `tensor` only carries the gradient back,
// and holds no values.
struct LayerInput {
  at::Tensor tensor;
  Operand cast = {};
};

// Dense, with the shape of `like` but for the last dimension.
at::Tensor empty_rows(const at::Tensor& like, std::int64_t columns, at::ScalarType type);

}  // namespace trainyard::ops
