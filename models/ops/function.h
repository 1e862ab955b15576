#pragma once

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <optional>
#include <utility>

#include "models/ops/weight.h"

// Shared by the autograd functions. Weights are no inputs to autograd: each backward adds their
// gradients to the fp32 buffer itself, and returns one slot for each argument of its forward.
namespace trainyard::ops {

using Context = torch::autograd::AutogradContext;
using Tensors = torch::autograd::variable_list;

// Autograd takes no undefined tensor as an input.
inline std::optional<at::Tensor> dense_if_defined(const at::Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor.contiguous()) : std::nullopt;
}

template <class State>
struct Stashed : torch::CustomClassHolder {
  explicit Stashed(State kept) : state(std::move(kept)) {}
  State state;
};

// For what save_for_backward cannot hold: structs, and weights' gradients, whose one version
// counter backward itself advances. It must hold no output, which would keep its own graph alive.
template <class State>
void stash(Context* context, State state) {
  context->saved_data["state"] =
      c10::IValue::make_capsule(c10::make_intrusive<Stashed<State>>(std::move(state)));
}

// Once: the graph would hold on to the memory until all of backward is over.
template <class State>
State unstash(Context* context) {
  const c10::IValue capsule = std::exchange(context->saved_data.at("state"), {});
  return std::move(c10::static_intrusive_pointer_cast<Stashed<State>>(capsule.toCapsule())->state);
}

}  // namespace trainyard::ops
