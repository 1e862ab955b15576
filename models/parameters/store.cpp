#include "models/parameters/store.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <xxhash.h>

#include <algorithm>

namespace trainyard::models {
namespace {

// Each run of values has a generator of its own, so that all cores can draw.
at::Tensor draw(const Parameter& parameter, std::uint64_t seed) {
  constexpr std::int64_t kRun = 1 << 16;
  const at::Tensor values = at::empty({parameter.size()}, at::kFloat);
  at::parallel_for(0, (values.numel() + kRun - 1) / kRun, 1,
                   [&](std::int64_t run, std::int64_t end) {
                     for (; run < end; ++run) {
                       const std::string label = parameter.name + "#" + std::to_string(run);
                       values.slice(0, run * kRun, (run + 1) * kRun)
                           .normal_(parameter.initial.mean, parameter.initial.deviation,
                                    at::detail::createCPUGenerator(
                                        XXH3_64bits_withSeed(label.data(), label.size(), seed)));
                     }
                   });
  return values.view(parameter.shape);
}

// Not the head: in FP8 it has cost a small model over 1% of loss.
bool takes_fp8(const Parameter& stack) { return stack.role == ParameterRole::kBlockMatrix; }

}  // namespace

ParameterStore::ParameterStore(ParameterLayout layout, const Placement& placement, Purpose purpose,
                               Shard shard)
    : layout_(std::move(layout)),
      placement_(placement),
      owned_(layout_.shards(shard.count).at(shard.index)) {
  const bool training = purpose == Purpose::kTraining;
  const at::TensorOptions fp32 = at::dtype(at::kFloat).device(placement.device);
  working_ = at::zeros({layout_.size()}, fp32.dtype(placement.precision));
  master_ = training && placement.precision != at::kFloat ? at::zeros({owned_.size}, fp32)
                                                          : owned_.of(working_);
  if (training) gradient_ = at::zeros({layout_.size()}, fp32);
  if (training && placement.fp8)
    fp8_scales_.emplace(std::ranges::count_if(layout_.stacks(), takes_fp8), placement.device);

  std::int64_t matrix = 0;
  for (const Parameter& stack : layout_.stacks()) {
    weights_[stack.name] = {
        .value = stack.in(working_).detach().requires_grad_(training),
        .gradient = training ? stack.in(gradient_) : at::Tensor(),
        .fp8_scales = fp8_scales_ && takes_fp8(stack) ? fp8_scales_->of(matrix++) : at::Tensor(),
        .autotuner = &autotuner_};
  }
}

at::Tensor ParameterStore::values_of(const Parameter& parameter) const {
  return owned_.holds(parameter) ? parameter.in(master_, owned_.offset) : parameter.in(working_);
}

at::Tensor ParameterStore::as_module_parameter(const std::string& name) const {
  const Parameter& parameter = layout_.parameter(name);
  const at::Tensor values = values_of(parameter);
  at::Tensor view = (parameter.stored_transposed ? values.t() : values).detach();
  if (gradient_.defined() && owned_.holds(parameter))
    view.requires_grad_().mutable_grad() = parameter.as_stored(gradient_);
  return view;
}

void ParameterStore::initialize(std::uint64_t seed) {
  for (const Parameter& parameter : layout_.parameters()) {
    if (parameter.initial.deviation == 0) {
      values_of(parameter).fill_(parameter.initial.mean);
    } else {
      values_of(parameter).copy_(draw(parameter, seed));
    }
  }
  refresh_working_copy();
}

void ParameterStore::refresh_working_copy() {
  if (working_.dtype() != master_.dtype()) owned_.of(working_).copy_(master_);
}

}  // namespace trainyard::models
