#pragma once

#include "models/ops/cross_entropy.h"
#include "models/ops/feed_forward.h"

// Our own GEMMs for Hopper, which fuse the next op into their epilogue. Outside autograd.
namespace trainyard::ops {

// Whether they can take this weight for a result of so many columns, summed over that depth.
bool fits_hopper_gemm(const Weight& weight, std::int64_t columns, std::int64_t depth);

// Whether the next two can take this layer, with so many rows.
bool fits_hopper_gemms(const FeedForward& layer, std::int64_t rows);

// Writes the activation of x's up projection, and returns what the next function needs of it.
at::Tensor project_and_activate(const Operand& x, const Operand& up, const FeedForward& layer,
                                const Operand& after);
// From the gradient of the layer's output to that of the up projection. In bf16, a gated
// activation also writes `after` again.
void back_through_activation(const Operand& dy, Operand down, const FeedForward& layer,
                             const at::Tensor& saved, const Operand& gradient,
                             const at::Tensor& after);

// The gradient of the logits is factors x unscaled, row by row.
struct LogitGradient {
  at::Tensor unscaled;
  at::Tensor factors;        // fp32 [rows, 1]
  at::Tensor scaled_hidden;  // factors x hidden
};

// Of scale x the summed losses, which it writes.
LogitGradient logit_gradient(const at::Tensor& hidden, const Head& head, const at::Tensor& targets,
                             const at::Tensor& scale, const at::Tensor& losses);

}  // namespace trainyard::ops
