#pragma once

#include "models/kernels/adamw.h"
#include "models/ops/weight.h"

namespace trainyard::ops {

using kernels::AdamWOptions;
using kernels::StepInputs;
using kernels::StepState;

// Flat buffers of one length, a multiple of kernels::kParameterTile.
struct AdamWTensors {
  at::Tensor master;
  at::Tensor gradient;
  at::Tensor first_moment;
  at::Tensor second_moment;
  at::Tensor working;         // in fp32, the same memory as the master
  at::Tensor tile_rules;      // a kernels::Rule for each tile
  at::Tensor tile_lr_scales;  // of Adam's update, but not of the decay
  at::Tensor inputs;          // a StepInputs
  at::Tensor state;           // a StepState
};

// A few fp32 values that add up to the squared norm. Those of a gradient's parts can be summed.
at::Tensor square_sums(Backend backend, const at::Tensor& gradient);

// Clips, updates, writes the working copy and clears the gradient; see kernels::adamw_step.
// `squares` are those of the whole gradient, of which `tensors` may hold a shard.
void adamw_step(Backend backend, const AdamWTensors& tensors, const AdamWOptions& options,
                const at::Tensor& squares);

// StepInputs and StepState hold only floats, and travel as fp32 tensors.
template <class Fields>
at::Tensor to_tensor(const Fields& fields);
template <class Fields>
Fields from_tensor(const at::Tensor& tensor);
// A view of one field, by its offsetof.
inline at::Tensor field_at(const at::Tensor& fields, std::size_t byte_offset) {
  return fields[static_cast<std::int64_t>(byte_offset / sizeof(float))];
}

}  // namespace trainyard::ops
