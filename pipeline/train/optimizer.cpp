#include "pipeline/train/optimizer.h"

#include <ATen/ATen.h>

#include <cstddef>

#include "models/folder/safetensors.h"

namespace trainyard {
namespace {

using ops::StepInputs;
using ops::StepState;

constexpr const char* kFile = "optimizer.safetensors";

at::Tensor field_at(const at::Tensor& fields, std::size_t byte_offset) {
  return fields[static_cast<std::int64_t>(byte_offset / sizeof(float))];
}

models::NamedTensors stored_state(const models::ParameterTable& table,
                                  const ops::AdamWTensors& tensors) {
  models::NamedTensors named{
      {"updates", field_at(tensors.state, offsetof(StepState, updates))},
      {"loss_scale", field_at(tensors.state, offsetof(StepState, loss_scale))},
      {"steps_at_scale", field_at(tensors.state, offsetof(StepState, steps_at_scale))}};
  for (const models::Parameter& parameter : table.parameters()) {
    named.emplace_back(parameter.name + ".exp_avg", parameter.as_stored(tensors.first_moment));
    named.emplace_back(parameter.name + ".exp_avg_sq", parameter.as_stored(tensors.second_moment));
  }
  return named;
}

}  // namespace

Optimizer::Optimizer(models::ParameterTable& table, const OptimizerSettings& settings)
    : table_(table),
      options_{.beta1 = (*settings.betas)[0],
               .beta2 = (*settings.betas)[1],
               .epsilon = *settings.epsilon,
               .weight_decay = *settings.weight_decay,
               .clip_norm = *settings.clip_norm,
               .adapt_loss_scale = table.placement().precision == at::kHalf} {
  const at::Device device = table.placement().device;
  const StepState state{.loss_scale = options_.adapt_loss_scale ? kernels::kFirstLossScale : 1.0F};
  tensors_ = {.master = table.master(),
              .gradient = table.gradient(),
              .first_moment = at::zeros_like(table.master()),
              .second_moment = at::zeros_like(table.master()),
              .working = table.working(),
              .tile_decays = table.tile_decays(),
              .inputs = ops::to_tensor(StepInputs{}).to(device),
              .state = ops::to_tensor(state).to(device)};
}

void Optimizer::begin_step(StepInputs inputs) {
  const at::Tensor on_host = ops::to_tensor(inputs);
  tensors_.inputs.copy_(tensors_.inputs.is_cuda() ? on_host.pin_memory() : on_host,
                        /*non_blocking=*/true);
}

at::Tensor Optimizer::gradient_scale() const {
  return field_at(tensors_.state, offsetof(StepState, loss_scale)) /
         field_at(tensors_.inputs, offsetof(StepInputs, targets));
}

void Optimizer::add_losses(const at::Tensor& token_losses) {
  field_at(tensors_.state, offsetof(StepState, loss_sum)).add_(token_losses.sum());
}

void Optimizer::update() { ops::adamw_step(table_.placement().backend, tensors_, options_); }

void Optimizer::save(const std::filesystem::path& folder) const {
  models::write_safetensors(folder / kFile, stored_state(table_, tensors_));
}

void Optimizer::load(const std::filesystem::path& folder) {
  models::SafetensorsReader file(folder / kFile);
  for (const auto& [name, tensor] : stored_state(table_, tensors_)) file.read_into(name, tensor);

  // The run may have changed precision; outside fp16 the stored scale is 1.
  auto state = ops::from_tensor<StepState>(tensors_.state);
  if (!options_.adapt_loss_scale) {
    state.loss_scale = 1;
  } else if (state.loss_scale == 1 && state.steps_at_scale == 0) {
    state.loss_scale = kernels::kFirstLossScale;
  }
  tensors_.state.copy_(ops::to_tensor(state));
}

}  // namespace trainyard
