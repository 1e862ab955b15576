#include "models/ops/adamw.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "models/ops/kernel_arguments.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

template <class Fields>
using FloatsOf = std::array<float, sizeof(Fields) / sizeof(float)>;

at::Tensor tiles(const at::Tensor& flat) {
  return flat.view({flat.numel() / kernels::kParameterTile, kernels::kParameterTile});
}

void adapt_loss_scale(StepState& state, bool overflowed) {
  state.steps_at_scale += 1;
  if (!overflowed && state.steps_at_scale < kernels::kStepsToGrowLossScale) return;
  state.loss_scale =
      std::clamp(state.loss_scale * (overflowed ? 0.5F : 2.0F), 1.0F, kernels::kMaxLossScale);
  state.steps_at_scale = 0;
}

// Of the tiles from `first` on, which share a rule and a scale.
void update_run(const AdamWTensors& tensors, const AdamWOptions& options, const StepState& state,
                double rate, kernels::Rule rule, std::int64_t first, std::int64_t count) {
  const auto run = [&](const at::Tensor& flat) { return tiles(flat).narrow(0, first, count); };
  const at::Tensor gradient = run(tensors.gradient);
  const double decay = rule == kernels::Rule::kAdam ? 0 : options.weight_decay;
  if (rule == kernels::Rule::kMuon) {
    run(tensors.master).mul_(1 - (rate * options.muon_rate_ratio * decay));
    run(tensors.first_moment).lerp_(gradient, 1 - options.muon_momentum);
    gradient.lerp_(run(tensors.first_moment), options.muon_momentum);
    return;
  }
  const auto scale = tensors.tile_lr_scales[first].item<double>();
  const at::Tensor t = at::full({}, state.updates, tensors.master.options());
  at::_fused_adamw_(run(tensors.master), gradient, run(tensors.first_moment),
                    run(tensors.second_moment), {}, t, rate * scale, options.beta1, options.beta2,
                    decay / scale, options.epsilon, /*amsgrad=*/false, /*maximize=*/false);
  gradient.zero_();
}

void update(const AdamWTensors& tensors, const AdamWOptions& options, const StepState& state,
            double rate) {
  const double clip =
      options.clip_norm > 0 ? std::min(1.0, options.clip_norm / (state.gradient_norm + 1e-6)) : 1.0;
  tensors.gradient.mul_(clip / state.loss_scale);
  const at::Tensor rules_on_host = tensors.tile_rules.cpu();
  const at::Tensor scales_on_host = tensors.tile_lr_scales.cpu();
  const auto* rules = static_cast<const kernels::Rule*>(rules_on_host.const_data_ptr());
  const auto* scales = scales_on_host.const_data_ptr<float>();
  for (std::int64_t first = 0, end = 0; first < rules_on_host.numel(); first = end) {
    while (end < rules_on_host.numel() && rules[end] == rules[first] &&
           scales[end] == scales[first])
      ++end;
    update_run(tensors, options, state, rate, rules[first], first, end - first);
  }
  if (tensors.working.scalar_type() != at::kFloat) tensors.working.copy_(tensors.master);
}

void reference(const AdamWTensors& tensors, const AdamWOptions& options,
               const at::Tensor& squares) {
  const auto inputs = from_tensor<StepInputs>(tensors.inputs);
  auto state = from_tensor<StepState>(tensors.state);
  state.gradient_norm = static_cast<float>(std::sqrt(squares.item<double>()) / state.loss_scale);
  state.loss = state.loss_sum / inputs.targets;
  state.loss_sum = 0;
  const bool skip = !std::isfinite(state.gradient_norm) || !std::isfinite(state.loss);
  state.skipped = skip ? 1 : 0;
  if (skip) {
    tensors.gradient.zero_();
  } else {
    state.updates += 1;
    update(tensors, options, state, inputs.learning_rate);
  }
  if (options.adapt_loss_scale) adapt_loss_scale(state, skip);
  tensors.state.copy_(to_tensor(state));
}

void fused(const AdamWTensors& tensors, const AdamWOptions& options, const at::Tensor& squares) {
  const Span span("adamw", {tensors.master, tensors.master, tensors.gradient, tensors.first_moment,
                            tensors.first_moment, tensors.second_moment, tensors.second_moment,
                            tensors.working});
  const at::Tensor scratch = tensors.master.new_empty({kernels::kAdamWScratch});
  kernels::adamw_step(launch_for(tensors.working),
                      {.size = tensors.master.numel(),
                       .master = pointer<float>(tensors.master),
                       .gradient = pointer<float>(tensors.gradient),
                       .first_moment = pointer<float>(tensors.first_moment),
                       .second_moment = pointer<float>(tensors.second_moment),
                       .working = pointer(tensors.working),
                       .tile_rules = static_cast<const kernels::Rule*>(pointer(tensors.tile_rules)),
                       .tile_lr_scales = pointer<float>(tensors.tile_lr_scales),
                       .square_sums = pointer<float>(squares),
                       .scratch = pointer<float>(scratch)},
                      options, static_cast<const StepInputs*>(pointer(tensors.inputs)),
                      static_cast<StepState*>(pointer(tensors.state)));
}

}  // namespace

at::Tensor square_sums(Backend backend, const at::Tensor& gradient) {
  if (backend == Backend::kReference) {
    // In two levels: a CPU's fp32 norm of millions of values is off in the fourth digit.
    return tiles(gradient).norm(2, 1).to(at::kDouble).square().sum().to(at::kFloat).view(1);
  }
  const Span span("gradient norm", {gradient});
  at::Tensor sums = gradient.new_empty({kernels::kSquareSums});
  kernels::square_sums(launch_for(gradient), gradient.numel(), pointer<float>(gradient),
                       pointer<float>(sums));
  return sums;
}

void adamw_step(Backend backend, const AdamWTensors& tensors, const AdamWOptions& options,
                const at::Tensor& squares) {
  TORCH_CHECK(tensors.master.numel() == tensors.tile_rules.numel() * kernels::kParameterTile,
              "adamw_step: each tile needs one rule");
  const at::NoGradGuard no_gradients;
  (backend == Backend::kFused ? fused : reference)(tensors, options, squares);
}

template <class Fields>
at::Tensor to_tensor(const Fields& fields) {
  const auto floats = std::bit_cast<FloatsOf<Fields>>(fields);
  return at::tensor(at::ArrayRef<float>(floats));
}

template <class Fields>
Fields from_tensor(const at::Tensor& tensor) {
  FloatsOf<Fields> floats;
  const at::Tensor on_host = tensor.cpu();
  std::copy_n(on_host.const_data_ptr<float>(), floats.size(), floats.begin());
  return std::bit_cast<Fields>(floats);
}

template at::Tensor to_tensor(const StepInputs&);
template at::Tensor to_tensor(const StepState&);
template StepInputs from_tensor(const at::Tensor&);
template StepState from_tensor(const at::Tensor&);

}  // namespace trainyard::ops
