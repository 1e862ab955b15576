#include "models/parameters/store.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "models/parameters/initial_values.h"

namespace trainyard::models {
namespace {

ParameterLayout fitted_to(const Shard& shard, ParameterLayout layout) {
  if (shard.of_weights) layout.make_buckets_divisible_by(shard.count);
  return layout;
}

}  // namespace

ParameterStore::ParameterStore(ParameterLayout layout, const Placement& placement, Purpose purpose,
                               Shard shard)
    : layout_(fitted_to(shard, std::move(layout))),
      placement_(placement),
      shard_(shard),
      owned_(layout_, shard),
      frozen_(layout_, placement, shard, purpose == Purpose::kTraining && placement.fp8) {
  const bool training = purpose == Purpose::kTraining;
  const at::TensorOptions fp32 = at::dtype(at::kFloat).device(placement.device);
  working_ = at::zeros({shard.of_weights ? owned_.size() : layout_.size()},
                       fp32.dtype(placement.precision));
  whole_working_ = whole_buckets_of(working_);
  master_ = owned_part_of(working_);
  if (training) {
    gradient_ = at::zeros(working_.sizes(), fp32);
    whole_gradient_ = whole_buckets_of(gradient_);
    // Sharded weights' gradients pass through slots, which several blocks share.
    if (placement.backend == ops::Backend::kFused && !shard.of_weights)
      gradient_factors_ = at::ones({2}, fp32);
    // Whoever pins offloaded memory also clears it.
    if (placement.precision != at::kFloat)
      master_ = shard.offloaded ? at::empty({owned_.size()}) : at::zeros({owned_.size()}, fp32);
    if (placement.fp8)
      fp8_scales_.emplace(std::ranges::count_if(layout_.stacks(), &Parameter::takes_fp8),
                          placement.device);
  }

  std::int64_t matrix = 0;
  for (const Parameter& stack : layout_.stacks()) {
    ops::Weight& weight = weights_[stack.name];
    if (stack.trainable) {
      weight.value = in_bucket(stack, whole_working_).variable_data().requires_grad_(training);
      if (training) weight.gradient = in_bucket(stack, whole_gradient_);
      if (overwrites_gradient(stack)) weight.gradient_factors = gradient_factors_;
    } else {
      weight = frozen_.stack(stack.name);
    }
    weight.autotuner = &autotuner_;
    if (fp8_scales_ && stack.takes_fp8()) weight.fp8_scales = fp8_scales_->of(matrix++);
  }
}

std::vector<at::Tensor> ParameterStore::whole_buckets_of(const at::Tensor& flat) const {
  Slots slots(layout_.buckets().size(), flat.options());
  std::vector<at::Tensor> all;
  for (const Range bucket : layout_.buckets())
    all.push_back(shard_.of_weights ? slots.extend(all.size(), bucket.size) : bucket.of(flat));
  return all;
}

at::Tensor ParameterStore::in_bucket(const Parameter& parameter,
                                     const std::vector<at::Tensor>& buckets) const {
  return parameter.in(buckets[parameter.bucket], layout_.buckets()[parameter.bucket].offset);
}

at::Tensor ParameterStore::owned_part_of(const at::Tensor& flat) const {
  return shard_.of_weights ? flat : layout_.shards(shard_.count).at(shard_.index).of(flat);
}

at::Tensor ParameterStore::as_module_parameter(const std::string& name) const {
  const Parameter& parameter = layout_.parameter(name);
  const auto as_stored = [&](const at::Tensor& values) {
    return (parameter.stored_transposed ? values.t() : values).detach();
  };
  if (!parameter.trainable) {
    const ops::StoredRows& stored = frozen_.values_of(parameter);
    const auto* quantized = std::get_if<ops::Nf4>(&stored);
    return quantized == nullptr ? as_stored(std::get<at::Tensor>(stored)) : quantized->packed;
  }
  const Range own = owned_.part_of(parameter);
  if (own.size == 0 || shard_.of_weights || shard_.offloaded)
    return as_stored(in_bucket(parameter, whole_working_));
  at::Tensor view = as_stored(own.of(master_).view(parameter.shape));
  if (gradient_.defined()) view.requires_grad_().mutable_grad() = parameter.as_stored(gradient_);
  return view;
}

// In training the values pass through the gradient, which is idle, in fp32 and on the device.
void ParameterStore::fill(const Fill& write) {
  const at::NoGradGuard no_gradients;
  const std::vector<at::Tensor>& staged = gradient_.defined() ? whole_gradient_ : whole_working_;
  for (std::size_t bucket = 0; bucket < staged.size(); ++bucket) {
    for (const Parameter& parameter : layout_.parameters_in(bucket)) {
      if (!parameter.trainable) {
        write(parameter, frozen_.values_of(parameter));
      } else if (!shard_.of_weights || owned_.part_of(parameter).size > 0) {
        write(parameter, in_bucket(parameter, staged));
      }
    }
    frozen_.keep(bucket);
    if (shard_.of_weights) owned_.keep(bucket, staged[bucket], working_);
    if (!gradient_.defined()) continue;
    if (!shard_.of_weights) whole_working_[bucket].copy_(staged[bucket]);
    if (placement_.precision != at::kFloat) owned_.keep(bucket, staged[bucket], master_);
    staged[bucket].zero_();
  }
}

void ParameterStore::initialize(std::uint64_t seed) {
  fill([&](const Parameter& parameter, const ops::StoredRows& destination) {
    models::initialize(parameter, destination, seed);
  });
}

void ParameterStore::fill_state(const at::Tensor& owned, const Fill& write) const {
  for (std::size_t bucket = 0; bucket < whole_gradient_.size(); ++bucket) {
    for (const Parameter& parameter : layout_.parameters_in(bucket)) {
      if (owned_.part_of(parameter).size > 0)
        write(parameter, in_bucket(parameter, whole_gradient_));
    }
    owned_.keep(bucket, whole_gradient_[bucket], owned);
    whole_gradient_[bucket].zero_();
  }
}

void ParameterStore::overwrite_in_next_pass(bool overwrites) const {
  if (gradient_factors_.defined()) gradient_factors_[1].fill_(overwrites ? 0 : 1);
}

void ParameterStore::clear_gradient() const {
  gradient_.zero_();
  if (!shard_.of_weights) return;
  for (const at::Tensor& bucket : whole_gradient_) bucket.zero_();
}

}  // namespace trainyard::models
