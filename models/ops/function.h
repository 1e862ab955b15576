#pragma once

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <string>

#include "models/ops/weight.h"

// Shared by the autograd functions. Weights are no inputs to autograd: each backward adds their
// gradients to the fp32 buffer itself, and returns one slot for each argument of its forward.
namespace trainyard::ops {

using Context = torch::autograd::AutogradContext;
using Tensors = torch::autograd::variable_list;

// Not save_for_backward: all gradients share one version counter, which backward itself advances.
inline void keep(Context* context, const std::string& name, const Weight& weight) {
  if (!weight.defined()) return;
  context->saved_data[name] = std::vector<at::Tensor>{weight.value, weight.gradient};
}

inline Weight kept(Context* context, const std::string& name) {
  const auto found = context->saved_data.find(name);
  if (found == context->saved_data.end()) return {};
  const std::vector<at::Tensor> pair = found->second.toTensorVector();
  return {pair[0], pair[1]};
}

}  // namespace trainyard::ops
