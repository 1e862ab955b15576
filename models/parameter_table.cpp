#include "models/parameter_table.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <xxhash.h>

#include "models/kernels/adamw.h"

namespace trainyard::models {
namespace {

using kernels::kParameterTile;

std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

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

}  // namespace

std::int64_t Parameter::size() const { return c10::multiply_integers(shape); }

at::Tensor Parameter::in(const at::Tensor& flat) const {
  return flat.narrow(0, offset, size()).view(shape);
}

at::Tensor Parameter::as_stored(const at::Tensor& flat) const {
  return stored_transposed ? in(flat).t() : in(flat);
}

void ParameterTable::begin_bucket() { buckets_.push_back({.offset = size_}); }

const ops::Weight& ParameterTable::add(std::vector<Parameter> parts, std::int64_t row_multiple) {
  TORCH_CHECK(!buckets_.empty() && !master_.defined(), "declare parameters inside a bucket, first");
  Parameter extent{.name = {}, .shape = parts.front().shape, .initial = {}, .offset = size_};
  extent.shape[0] = 0;
  for (Parameter& part : parts) {
    part.offset = extent.offset + extent.size();
    extent.shape[0] += part.shape[0];
    parameters_.push_back(std::move(part));
  }
  extent.shape[0] = round_up(extent.shape[0], row_multiple);
  size_ += round_up(extent.size(), kParameterTile);
  buckets_.back().size = size_ - buckets_.back().offset;
  stacks_.push_back({std::move(extent), {}});
  return stacks_.back().weight;
}

const ops::Weight& ParameterTable::add(Parameter parameter, std::int64_t row_multiple) {
  return add(std::vector{std::move(parameter)}, row_multiple);
}

void ParameterTable::allocate(const Placement& placement, Purpose purpose) {
  const bool training = purpose == Purpose::kTraining;
  const at::TensorOptions fp32 = at::dtype(at::kFloat).device(placement.device);
  placement_ = placement;
  working_ = at::zeros({size_}, fp32.dtype(placement.precision));
  master_ = training && placement.precision != at::kFloat ? at::zeros({size_}, fp32) : working_;
  if (training) gradient_ = at::zeros({size_}, fp32);
  for (auto& [extent, weight] : stacks_) {
    weight.value = extent.in(working_).detach().requires_grad_(training);
    if (training) weight.gradient = extent.in(gradient_);
  }
}

void ParameterTable::initialize(std::uint64_t seed) {
  for (const Parameter& parameter : parameters_) {
    if (parameter.initial.deviation == 0) {
      parameter.in(master_).fill_(parameter.initial.mean);
    } else {
      parameter.in(master_).copy_(draw(parameter, seed));
    }
  }
  refresh_working_copy();
}

void ParameterTable::refresh_working_copy() {
  if (!working_.is_same(master_)) working_.copy_(master_);
}

std::int64_t ParameterTable::count() const {
  std::int64_t total = 0;
  for (const Parameter& parameter : parameters_) total += parameter.size();
  return total;
}

at::Tensor ParameterTable::tile_decays() const {
  const at::Tensor flags = at::zeros({size_ / kParameterTile}, at::kBool);
  for (const auto& [extent, weight] : stacks_) {
    flags
        .narrow(0, extent.offset / kParameterTile,
                round_up(extent.size(), kParameterTile) / kParameterTile)
        .fill_(extent.decays());
  }
  return flags.to(placement_.device);
}

}  // namespace trainyard::models
