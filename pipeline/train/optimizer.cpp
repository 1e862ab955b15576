#include "pipeline/train/optimizer.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cstddef>

#include "models/folder/safetensors.h"

namespace trainyard {
namespace {

using ops::StepInputs;
using ops::StepState;

constexpr const char* kFile = "optimizer.safetensors";
constexpr const char* kFp8Peaks = "fp8_peaks";

at::Tensor field_at(const at::Tensor& fields, std::size_t byte_offset) {
  return fields[static_cast<std::int64_t>(byte_offset / sizeof(float))];
}

// Of the parameters in `range`, which is what the state's buffers cover.
models::NamedTensors stored_state(const models::ParameterTable& table, const TrainingState& state,
                                  models::Range range) {
  models::NamedTensors named{
      {"updates", field_at(state.counters, offsetof(StepState, updates))},
      {"loss_scale", field_at(state.counters, offsetof(StepState, loss_scale))},
      {"steps_at_scale", field_at(state.counters, offsetof(StepState, steps_at_scale))}};
  for (const models::Parameter& parameter : table.parameters()) {
    if (!range.holds(parameter)) continue;
    named.emplace_back(parameter.name + ".exp_avg",
                       parameter.as_stored(state.first_moment, range.offset));
    named.emplace_back(parameter.name + ".exp_avg_sq",
                       parameter.as_stored(state.second_moment, range.offset));
  }
  return named;
}

}  // namespace

Optimizer::Optimizer(models::ParameterTable& table, distributed::DistributedDataParallel& parallel,
                     const OptimizerSettings& settings)
    : table_(table),
      parallel_(parallel),
      options_{.beta1 = (*settings.betas)[0],
               .beta2 = (*settings.betas)[1],
               .epsilon = *settings.epsilon,
               .weight_decay = *settings.weight_decay,
               .clip_norm = *settings.clip_norm,
               .adapt_loss_scale = table.placement().precision == at::kHalf,
               .muon_momentum = *settings.muon_momentum,
               .muon_rate_ratio = *settings.muon_lr_ratio} {
  const bool muon = *settings.name == "muon";
  if (muon) for_muon_ = table.block_matrices();
  const at::Device device = table.placement().device;
  tensors_ = {.master = table.master(),
              .gradient = table.owned().of(table.gradient()),
              .first_moment = at::zeros_like(table.master()),
              .second_moment = at::zeros_like(table.master()),
              .working = table.owned().of(table.working()),
              .tile_rules = table.tile_rules(muon),
              .inputs = ops::to_tensor(StepInputs{}).to(device),
              .state = ops::to_tensor(StepState{}).to(device)};
  reset_counters();
}

void Optimizer::reset_counters() {
  tensors_.state.copy_(ops::to_tensor(
      StepState{.loss_scale = options_.adapt_loss_scale ? kernels::kFirstLossScale : 1.0F}));
  if (const auto& scales = table_.fp8_scales()) {
    scales->reset();
    needs_rehearsal_ = true;
  }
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

void Optimizer::discard_gradients() {
  table_.gradient().zero_();
  field_at(tensors_.state, offsetof(StepState, loss_sum)).zero_();
}

void Optimizer::end_rehearsal() {
  discard_gradients();
  update_fp8_scales();
  needs_rehearsal_ = false;
}

// All ranks keep the same scales, so that one checkpoint serves any number of them.
void Optimizer::update_fp8_scales() {
  if (const auto& scales = table_.fp8_scales()) {
    parallel_.maximum(scales->all());
    scales->update();
  }
}

void Optimizer::update() {
  const ops::Backend backend = table_.placement().backend;
  // Each rank measures a part, so that all clip and skip by the very same numbers.
  const at::Tensor squares = ops::square_sums(backend, parallel_.gradient_shard());
  parallel_.sum({squares, field_at(tensors_.state, offsetof(StepState, loss_sum)).view(1)});
  ops::adamw_step(backend, tensors_, options_, squares);
  const at::Tensor skipped = field_at(tensors_.state, offsetof(StepState, skipped));
  if (!for_muon_.empty()) {
    const at::Tensor rate =
        field_at(tensors_.inputs, offsetof(StepInputs, learning_rate)) * (1 - skipped);
    ops::muon_step(tensors_, for_muon_, rate * options_.muon_rate_ratio);
  }
  parallel_.spread_update();
  if (const auto& scales = table_.fp8_scales()) scales->forget_if(skipped);
  update_fp8_scales();
}

TrainingState Optimizer::state() const {
  const auto& scales = table_.fp8_scales();
  return {tensors_.master, tensors_.first_moment, tensors_.second_moment, tensors_.state,
          scales ? scales->peaks() : at::Tensor()};
}

void write_optimizer_state(const std::filesystem::path& folder, const models::ParameterTable& table,
                           const TrainingState& state) {
  models::NamedTensors named = stored_state(table, state, {0, table.size()});
  if (state.fp8_peaks.defined()) named.emplace_back(kFp8Peaks, state.fp8_peaks);
  models::write_safetensors(folder / kFile, named);
}

void Optimizer::load(const std::filesystem::path& folder) {
  models::SafetensorsReader file(folder / kFile);
  for (const auto& [name, tensor] : stored_state(table_, state(), table_.owned())) {
    file.read_into(name, tensor);
  }

  // The run may have changed precision: only fp8 stores peaks, and only fp16 a scale other than 1.
  const auto& scales = table_.fp8_scales();
  if (scales && std::ranges::count(file.names(), kFp8Peaks) > 0) {
    file.read_into(kFp8Peaks, scales->peaks());
    scales->follow_peaks();
    needs_rehearsal_ = !scales->peaks().any().item<bool>();
  }
  auto state = ops::from_tensor<StepState>(tensors_.state);
  if (!options_.adapt_loss_scale) {
    state.loss_scale = 1;
  } else if (state.loss_scale == 1 && state.steps_at_scale == 0) {
    state.loss_scale = kernels::kFirstLossScale;
  }
  tensors_.state.copy_(ops::to_tensor(state));
}

}  // namespace trainyard
