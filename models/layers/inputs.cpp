#include "models/layers/inputs.h"

#include <ATen/ATen.h>

namespace trainyard::models {

Inputs Inputs::from_rows(const at::Tensor& rows) {
  const std::int64_t length = rows.size(1);
  return {rows.flatten(),
          at::arange(length, rows.options()).repeat(rows.size(0)),
          {at::arange(0, rows.numel() + 1, length, rows.options()), length}};
}

at::Tensor Targets::gather(const at::Tensor& hidden) const {
  return order.defined() ? hidden.index_select(0, order.narrow(0, 0, ids.numel())) : hidden;
}

at::Tensor Targets::scatter(const at::Tensor& gradient) const {
  if (!order.defined()) return gradient;
  return at::constant_pad_nd(gradient, {0, 0, 0, order.numel() - ids.numel()})
      .index_select(0, inverse_order);
}

}  // namespace trainyard::models
