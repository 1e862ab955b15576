#include "models/ops/operand.h"

#include <ATen/ATen.h>

#include "models/kernels/column_sum.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/span.h"

namespace trainyard::ops {

at::Tensor empty_rows(const at::Tensor& like, std::int64_t columns, at::ScalarType type) {
  std::vector<std::int64_t> shape = like.sizes().vec();
  shape.back() = columns;
  return at::empty(shape, like.options().dtype(type));
}

Operand Operand::empty(const at::Tensor& like, std::int64_t columns, const Fp8Forms& forms,
                       Role role) {
  using kernels::kFp8Multiple;
  if (!forms.scales.defined()) return {empty_rows(like, columns, like.scalar_type()), {}, {}, role};
  TORCH_CHECK(like.scalar_type() == at::kBFloat16 && columns % kFp8Multiple == 0,
              "FP8 needs bf16 in multiples of ", kFp8Multiple, " columns");
  const at::Tensor values =
      empty_rows(like, columns, role == Role::kGradient ? at::kFloat8_e5m2 : at::kFloat8_e4m3fn);
  const std::int64_t padded =
      (extent_of(like).rows + kFp8Multiple - 1) / kFp8Multiple * kFp8Multiple;
  return {values, forms.transposed ? values.new_empty({columns, padded}) : at::Tensor(),
          forms.scales[static_cast<int>(role)], role,
          forms.uncast ? empty_rows(like, columns, like.scalar_type()) : at::Tensor()};
}

void Operand::cast_from(const at::Tensor& x, const at::Tensor& column_sums) const {
  const Span span("cast to fp8", {x, values, transposed});
  kernels::cast(launch_for(x), extent_of(x), pointer(x), output(), SumInto(column_sums).argument());
}

Operand Operand::of(const at::Tensor& x, const Fp8Forms& forms, Role role,
                    const at::Tensor& column_sums) {
  if (forms.scales.defined()) {
    Operand cast = empty(x, x.size(-1), {forms.scales, forms.transposed}, role);
    cast.cast_from(x, column_sums);
    if (forms.uncast) cast.uncast = x;
    return cast;
  }
  if (column_sums.defined()) {
    const Span span("bias gradient", {x});
    kernels::column_sum(launch_for(x), extent_of(x), pointer(x), SumInto(column_sums).argument());
  }
  return {x, {}, {}, role};
}

kernels::Output Operand::output() const {
  return {pointer(values), pointer(transposed), static_cast<kernels::Fp8Scale*>(pointer(scale)),
          role == Role::kGradient, pointer(uncast)};
}

Operand Operand::for_backward() const {
  return {is_fp8() ? at::Tensor() : values, transposed, scale, role, uncast};
}

}  // namespace trainyard::ops
