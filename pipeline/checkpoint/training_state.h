#pragma once

#include <filesystem>

#include "models/parameters/layout.h"

namespace trainyard {

// All that a step changes: three flat fp32 buffers, an ops::StepState, and what fp8 scales by.
struct TrainingState {
  at::Tensor weights;
  at::Tensor first_moment;
  at::Tensor second_moment;
  at::Tensor counters;
  at::Tensor fp8_amax;  // undefined in other precisions
};

// All but the weights: by parameter name, shaped as the weights are stored, without padding.
// `state` is whole.
void write_optimizer_state(const std::filesystem::path& folder,
                           const models::ParameterLayout& layout, const TrainingState& state);

// Into a state whose buffers cover the range `owned`. A checkpoint from another precision
// leaves fp8_amax as it is.
void read_optimizer_state(const std::filesystem::path& folder,
                          const models::ParameterLayout& layout, const TrainingState& state,
                          models::Range owned);

}  // namespace trainyard
