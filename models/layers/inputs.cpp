#include "models/layers/inputs.h"

#include <ATen/ATen.h>

namespace trainyard::models {

Inputs Inputs::from_rows(const at::Tensor& rows, const std::vector<std::int64_t>& lengths) {
  const std::int64_t length = rows.size(1);
  at::Tensor positions = at::arange(length, rows.options()).repeat({rows.size(0), 1});
  if (!lengths.empty())
    positions.mul_(positions < at::tensor(lengths).to(rows.device()).unsqueeze(1));
  return {rows.flatten(),
          positions.flatten(),
          {at::arange(0, rows.numel() + 1, length, rows.options()), length}};
}

}  // namespace trainyard::models
