#include "models/parameters/layout.h"

#include <algorithm>

#include "models/kernels/adamw.h"
#include "models/kernels/materialize.h"

namespace trainyard::models {
namespace {

std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace

bool Range::holds(const Parameter& parameter) const {
  return parameter.trainable && parameter.offset >= offset && parameter.offset < end();
}

Range Range::overlap(Range other) const {
  const std::int64_t first = std::max(offset, other.offset);
  return {first, std::max<std::int64_t>(0, std::min(end(), other.end()) - first)};
}

at::Tensor Range::of(const at::Tensor& flat) const { return flat.narrow(0, offset, size); }

void ParameterLayout::add(std::vector<Parameter> parts, std::int64_t row_multiple) {
  Parameter stack = parts.front();
  stack.trainable = std::ranges::all_of(parts, &Parameter::trainable);
  stack.offset = stack.trainable ? size_ : 0;
  if (stacks_.empty() || stacks_.back().layer != stack.layer) buckets_.push_back({.offset = size_});
  stack.bucket = buckets_.size() - 1;
  stack.shape[0] = 0;
  for (Parameter& part : parts) {
    part.bucket = stack.bucket;
    part.trainable = stack.trainable;
    part.offset = stack.offset + stack.size();
    stack.shape[0] += part.shape[0];
    const bool is_new = index_by_name_.emplace(part.name, parameters_.size()).second;
    TORCH_CHECK(is_new, "two parameters are called ", part.name);
    parameters_.push_back(std::move(part));
  }
  stack.shape[0] = round_up(stack.shape[0], row_multiple);
  if (stack.trainable) size_ += round_up(stack.size(), kernels::kParameterTile);
  buckets_.back().size = size_ - buckets_.back().offset;
  stacks_.push_back(std::move(stack));
  first_parts_.push_back(parameters_.size());
}

void ParameterLayout::make_buckets_divisible_by(int count) {
  std::vector<std::int64_t> shifts;
  size_ = 0;
  for (Range& bucket : buckets_) {
    shifts.push_back(size_ - bucket.offset);
    bucket = {size_, round_up(bucket.size, count * kernels::kParameterTile)};
    size_ = bucket.end();
  }
  for (std::vector<Parameter>* list : {&parameters_, &stacks_}) {
    for (Parameter& parameter : *list)
      parameter.offset += parameter.trainable ? shifts[parameter.bucket] : 0;
  }
}

std::span<const Parameter> ParameterLayout::parameters_in(std::size_t bucket) const {
  return std::ranges::equal_range(parameters_, bucket, {}, &Parameter::bucket);
}

std::span<const Parameter> ParameterLayout::parts_of(std::size_t stack) const {
  return std::span(parameters_).first(first_parts_[stack + 1]).subspan(first_parts_[stack]);
}

const Parameter& ParameterLayout::parameter(const std::string& name) const {
  return parameters_[index_by_name_.at(name)];
}

std::vector<Range> ParameterLayout::shards(int count) const {
  std::vector<Range> shards;
  std::int64_t first = 0;
  for (int index = 1; index <= count; ++index) {
    const std::int64_t ideal = size_ * index / count;
    std::int64_t end = size_;
    for (const Parameter& stack : stacks_) {
      if (stack.trainable && std::abs(stack.offset - ideal) < std::abs(end - ideal))
        end = stack.offset;
    }
    shards.push_back({first, end - first});
    first = end;
  }
  return shards;
}

std::int64_t ParameterLayout::count() const {
  std::int64_t total = 0;
  for (const Parameter& parameter : parameters_)
    total += parameter.role == ParameterRole::kAdapter ? 0 : parameter.size();
  return total;
}

std::int64_t ParameterLayout::trainable_count() const {
  std::int64_t total = 0;
  for (const Parameter& parameter : parameters_)
    total += parameter.trainable ? parameter.size() : 0;
  return total;
}

double ParameterLayout::frozen_bytes(at::ScalarType working,
                                     std::optional<std::size_t> bucket) const {
  double total = 0;
  for (const Parameter& parameter : bucket ? parameters_in(*bucket) : parameters_) {
    if (parameter.trainable) continue;
    const double absmax_bytes = parameter.storage == Storage::kNf4 ? 1 : 4;
    total += static_cast<double>(parameter.size()) *
             (is_quantized(parameter.storage)
                  ? 0.5 + (absmax_bytes / kernels::kNf4Block)
                  : static_cast<double>(at::elementSize(parameter.kept_as(working))));
  }
  return total;
}

std::int64_t ParameterLayout::largest_expanded_matrix(at::ScalarType working, bool folds) const {
  std::int64_t largest = 0;
  for (const Parameter& stack : stacks_) {
    if (stack.role == ParameterRole::kBlockMatrix && (folds || stack.is_compressed(working)))
      largest = std::max(largest, stack.size());
  }
  return largest;
}

}  // namespace trainyard::models
