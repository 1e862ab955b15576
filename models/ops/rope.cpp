#include "models/ops/rope.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "models/ops/kernel_arguments.h"

namespace trainyard::ops {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// For each pair, the share of its frequency that is not scaled.
at::Tensor llama3_kept(const RopeSpec& spec, const at::Tensor& frequencies) {
  const at::Tensor turns = frequencies * (static_cast<double>(spec.original_context) / kTurn);
  return ((turns - spec.slow_turns) / (spec.fast_turns - spec.slow_turns)).clamp(0, 1);
}

// The same, but linear in the pair's index.
at::Tensor yarn_kept(const RopeSpec& spec, std::int64_t pairs) {
  const auto pair_with = [&](double turns) {
    return static_cast<double>(pairs) *
           std::log(static_cast<double>(spec.original_context) / (turns * kTurn)) /
           std::log(spec.theta);
  };
  const double fast = pair_with(spec.fast_turns);
  const double slow = pair_with(spec.slow_turns);
  const double first = std::max(spec.truncates ? std::floor(fast) : fast, 0.0);
  const double last =
      std::min(spec.truncates ? std::ceil(slow) : slow, static_cast<double>((2 * pairs) - 1));
  const double length = last == first ? 1e-3 : last - first;
  return 1 - ((at::arange(pairs, at::kFloat) - first) / length).clamp(0, 1);
}

}  // namespace

at::Tensor frequencies_of(const RopeSpec& spec, std::int64_t width, bool is_long) {
  const at::Tensor periods = at::pow(spec.theta, at::arange(0, width, 2, at::kFloat) / width);
  at::Tensor plain = periods.reciprocal();
  switch (spec.scaling) {
    case RopeScaling::kNone:
      break;
    case RopeScaling::kLinear:
      return plain / spec.factor;
    case RopeScaling::kLlama3:
      return at::lerp(plain / spec.factor, plain, llama3_kept(spec, plain));
    case RopeScaling::kYarn:
      return at::lerp(plain / spec.factor, plain, yarn_kept(spec, width / 2));
    case RopeScaling::kLongRope:
      return (periods * at::tensor(is_long ? spec.long_factors : spec.short_factors).to(at::kFloat))
          .reciprocal();
  }
  return plain;
}

at::Tensor Rope::rotate(const at::Tensor& x) const {
  if (!defined()) return x;
  const std::vector<at::Tensor> parts =
      x.split_with_sizes({pairs(), pairs(), x.size(-1) - (2 * pairs())}, -1);
  const at::Tensor c = cos.index_select(0, table_rows).unsqueeze(1);
  const at::Tensor s = sin.index_select(0, table_rows).unsqueeze(1);
  return at::cat({parts[0] * c - parts[1] * s, parts[1] * c + parts[0] * s, parts[2]}, -1)
      .to(x.scalar_type());
}

kernels::Rotation Rope::argument() const {
  return {pointer<float>(cos), pointer<float>(sin), pointer<std::int32_t>(table_rows),
          static_cast<int>(pairs())};
}

RopeTable::RopeTable(RopeSpec spec, std::int64_t head_width)
    : spec_(std::move(spec)), rotary_width_(spec_.rotary_width(head_width)) {}

bool RopeTable::has_long_rows() const {
  return spec_.scaling == RopeScaling::kLongRope && positions_ > spec_.original_context;
}

void RopeTable::reserve(std::int64_t positions, at::Device device) {
  if (positions <= positions_) return;
  positions_ = std::max(positions, 2 * positions_);
  const auto angles_for = [&](std::int64_t count, bool is_long) {
    return at::outer(at::arange(count, at::kFloat), frequencies_of(spec_, rotary_width_, is_long));
  };
  const at::Tensor angles =
      has_long_rows()
          ? at::cat({angles_for(spec_.original_context, false), angles_for(positions_, true)})
          : angles_for(positions_, false);
  cos_ = (angles.cos() * spec_.attention_factor).to(device);
  sin_ = (angles.sin() * spec_.attention_factor).to(device);
}

Rope RopeTable::at(const at::Tensor& positions, const Segments& segments) const {
  if (!has_long_rows()) return {cos_, sin_, positions};
  const at::Tensor ends = segments.offsets.slice(0, 1);
  const at::Tensor own_end =
      ends.index_select(0, at::bucketize(at::arange(positions.numel(), ends.options()), ends,
                                         /*out_int32=*/true, /*right=*/true));
  const at::Tensor is_long = positions.index_select(0, own_end - 1).ge(spec_.original_context);
  return {cos_, sin_, positions.add(is_long, spec_.original_context)};
}

}  // namespace trainyard::ops
