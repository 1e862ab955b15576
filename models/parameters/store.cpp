#include "models/parameters/store.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <xxhash.h>

#include <algorithm>
#include <numbers>

namespace trainyard::models {
namespace {

// Each run of values has a generator of its own, so that all cores can draw.
at::Tensor draw(const Parameter& parameter, std::uint64_t seed) {
  constexpr std::int64_t kRun = 1 << 16;
  if (parameter.initial.deviation == 0)
    return at::full(parameter.shape, parameter.initial.mean, at::kFloat);
  const at::Tensor values = at::empty({parameter.size()}, at::kFloat);
  const auto draw_run = [&](std::int64_t run) {
    const std::string label = parameter.name + "#" + std::to_string(run);
    const at::Generator generator =
        at::detail::createCPUGenerator(XXH3_64bits_withSeed(label.data(), label.size(), seed));
    const at::Tensor part = values.slice(0, run * kRun, (run + 1) * kRun);
    const double bound = std::numbers::sqrt3 * parameter.initial.deviation;
    if (parameter.initial.is_uniform) {
      part.uniform_(parameter.initial.mean - bound, parameter.initial.mean + bound, generator);
    } else {
      part.normal_(parameter.initial.mean, parameter.initial.deviation, generator);
    }
  };
  at::parallel_for(0, (values.numel() + kRun - 1) / kRun, 1,
                   [&](std::int64_t run, std::int64_t end) {
                     for (; run < end; ++run) draw_run(run);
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
  for (std::size_t index = 0; index < layout_.stacks().size(); ++index) {
    const Parameter& stack = layout_.stacks()[index];
    ops::Weight& weight = weights_[stack.name];
    if (stack.trainable) {
      weight.value = stack.in(working_).detach().requires_grad_(training);
      if (training) weight.gradient = stack.in(gradient_);
    } else {
      weight = allocate_frozen(stack, layout_.parts_of(index));
    }
    weight.autotuner = &autotuner_;
    if (!fp8_scales_ || !takes_fp8(stack)) continue;
    weight.fp8_scales = fp8_scales_->of(matrix++);
    if (!stack.trainable)
      weight.in_fp8 = std::make_shared<ops::Operand>(ops::empty_frozen_cast(weight.value));
  }
}

ops::Weight ParameterStore::allocate_frozen(const Parameter& stack,
                                            std::span<const Parameter> parts) {
  const at::TensorOptions working = working_.options();
  const auto is_compressed = [&](const Parameter& part) {
    return part.is_compressed(placement_.precision);
  };
  if (std::ranges::none_of(parts, is_compressed)) {
    const at::Tensor all = at::zeros(stack.shape, working);
    for (const Parameter& part : parts) frozen_[part.name] = part.in(all.flatten());
    return {all, {}};
  }
  ops::Weight weight{at::zeros({}, working).expand(stack.shape), {}};
  weight.splits_inputs =
      placement_.has_bf16_gemm && std::ranges::all_of(parts, [](const Parameter& part) {
        return part.storage == Storage::kBFloat16;
      });
  for (const Parameter& part : parts) {
    if (is_quantized(part.storage)) {
      frozen_[part.name] = weight.compressed.emplace_back(
          ops::Nf4::zeros(part.shape, part.storage == Storage::kNf4, placement_.device));
      continue;
    }
    const at::Tensor padded = at::zeros(parts.size() == 1 ? stack.shape : part.shape,
                                        working.dtype(part.kept_as(placement_.precision)));
    weight.compressed.emplace_back(padded);
    frozen_[part.name] = padded.narrow(0, 0, part.shape[0]);
  }
  return weight;
}

ops::StoredRows ParameterStore::values_of(const Parameter& parameter) const {
  if (!parameter.trainable) return frozen_.at(parameter.name);
  return owned_.holds(parameter) ? parameter.in(master_, owned_.offset) : parameter.in(working_);
}

at::Tensor ParameterStore::as_module_parameter(const std::string& name) const {
  const Parameter& parameter = layout_.parameter(name);
  const ops::StoredRows stored = values_of(parameter);
  if (const auto* quantized = std::get_if<ops::Nf4>(&stored)) return quantized->packed;
  const auto& values = std::get<at::Tensor>(stored);
  at::Tensor view = (parameter.stored_transposed ? values.t() : values).detach();
  if (gradient_.defined() && owned_.holds(parameter))
    view.requires_grad_().mutable_grad() = parameter.as_stored(gradient_);
  return view;
}

void ParameterStore::initialize(const Parameter& parameter, std::uint64_t seed) {
  const ops::StoredRows stored = values_of(parameter);
  if (const auto* quantized = std::get_if<ops::Nf4>(&stored)) {
    quantized->quantize(draw(parameter, seed).to(placement_.device));
  } else {
    std::get<at::Tensor>(stored).copy_(draw(parameter, seed));
  }
}

void ParameterStore::initialize(std::uint64_t seed) {
  for (const Parameter& parameter : layout_.parameters()) initialize(parameter, seed);
  refresh_working_copy();
}

void ParameterStore::initialize_adapters(std::uint64_t seed) {
  for (const Parameter& parameter : layout_.parameters()) {
    if (parameter.role == ParameterRole::kAdapter) initialize(parameter, seed);
  }
}

void ParameterStore::refresh_working_copy() {
  if (working_.dtype() != master_.dtype()) owned_.of(working_).copy_(master_);
  for (const auto& [name, weight] : weights_) {
    if (weight.in_fp8) ops::cast_frozen(weight.value, *weight.in_fp8);
  }
}

}  // namespace trainyard::models
