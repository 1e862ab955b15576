#include "models/parameter_table.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <xxhash.h>

#include <algorithm>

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

at::Tensor Parameter::in(const at::Tensor& flat, std::int64_t first) const {
  return flat.narrow(0, offset - first, size()).view(shape);
}

at::Tensor Parameter::as_stored(const at::Tensor& flat, std::int64_t first) const {
  return stored_transposed ? in(flat, first).t() : in(flat, first);
}

bool Range::holds(const Parameter& parameter) const {
  return parameter.offset >= offset && parameter.offset < end();
}

Range Range::overlap(Range other) const {
  const std::int64_t first = std::max(offset, other.offset);
  return {first, std::max<std::int64_t>(0, std::min(end(), other.end()) - first)};
}

at::Tensor Range::of(const at::Tensor& flat) const { return flat.narrow(0, offset, size); }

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

void ParameterTable::allocate(const Placement& placement, Purpose purpose,
                              std::optional<Range> owned) {
  const bool training = purpose == Purpose::kTraining;
  const at::TensorOptions fp32 = at::dtype(at::kFloat).device(placement.device);
  placement_ = placement;
  owned_ = owned.value_or(Range{0, size_});
  working_ = at::zeros({size_}, fp32.dtype(placement.precision));
  master_ = training && placement.precision != at::kFloat ? at::zeros({owned_.size}, fp32)
                                                          : owned_.of(working_);
  if (training) gradient_ = at::zeros({size_}, fp32);
  // Not the head: in FP8 it has cost a small model over 1% of loss.
  const auto takes_fp8 = [&](const Stack& stack) { return is_block_matrix(stack.extent); };
  if (training && placement.fp8)
    fp8_scales_.emplace(std::ranges::count_if(stacks_, takes_fp8), placement.device);
  std::int64_t matrix = 0;
  for (auto& [extent, weight] : stacks_) {
    if (fp8_scales_ && is_block_matrix(extent)) weight.fp8_scales = fp8_scales_->of(matrix++);
    weight.value = extent.in(working_).detach().requires_grad_(training);
    if (training) weight.gradient = extent.in(gradient_);
  }
}

void ParameterTable::initialize(std::uint64_t seed) {
  for (const Parameter& parameter : parameters_) {
    if (parameter.initial.deviation == 0) {
      place_of(parameter).fill_(parameter.initial.mean);
    } else {
      place_of(parameter).copy_(draw(parameter, seed));
    }
  }
  refresh_working_copy();
}

at::Tensor ParameterTable::place_of(const Parameter& parameter) const {
  return owned_.holds(parameter) ? parameter.in(master_, owned_.offset) : parameter.in(working_);
}

void ParameterTable::refresh_working_copy() {
  if (working_.dtype() != master_.dtype()) owned_.of(working_).copy_(master_);
}

std::vector<Range> ParameterTable::shards(int count) const {
  std::vector<Range> shards;
  std::int64_t first = 0;
  for (int index = 1; index <= count; ++index) {
    const std::int64_t ideal = size_ * index / count;
    std::int64_t end = size_;
    for (const Stack& stack : stacks_) {
      if (std::abs(stack.extent.offset - ideal) < std::abs(end - ideal)) end = stack.extent.offset;
    }
    shards.push_back({first, end - first});
    first = end;
  }
  return shards;
}

std::int64_t ParameterTable::count() const {
  std::int64_t total = 0;
  for (const Parameter& parameter : parameters_) total += parameter.size();
  return total;
}

bool ParameterTable::is_block_matrix(const Parameter& parameter) const {
  return parameter.decays() && !buckets_.front().holds(parameter) &&
         !buckets_.back().holds(parameter);
}

// All blocks are laid out alike, so a matrix goes on the series that began a block before.
std::vector<ops::MatrixSeries> ParameterTable::block_matrices() const {
  const std::int64_t stride = buckets_.at(1).size;
  std::vector<ops::MatrixSeries> all;
  for (const Parameter& parameter : parameters_) {
    if (!is_block_matrix(parameter) || !owned_.holds(parameter)) continue;
    const std::int64_t offset = parameter.offset - owned_.offset;
    const auto begun = std::ranges::find(all, offset, [](const ops::MatrixSeries& series) {
      return series.offset + (series.count * series.stride);
    });
    if (begun == all.end()) {
      all.push_back({offset, parameter.shape[0], parameter.shape[1], 1, stride});
    } else {
      begun->count += 1;
    }
  }
  return all;
}

at::Tensor ParameterTable::tile_rules(bool muon) const {
  using kernels::Rule;
  const at::Tensor rules = at::zeros({size_ / kParameterTile}, at::kByte);
  for (const auto& [extent, weight] : stacks_) {
    Rule rule = extent.decays() ? Rule::kAdamWithDecay : Rule::kAdam;
    if (muon && is_block_matrix(extent)) rule = Rule::kMuon;
    rules
        .narrow(0, extent.offset / kParameterTile,
                round_up(extent.size(), kParameterTile) / kParameterTile)
        .fill_(static_cast<int>(rule));
  }
  return rules.narrow(0, owned_.offset / kParameterTile, owned_.size / kParameterTile)
      .to(placement_.device);
}

}  // namespace trainyard::models
