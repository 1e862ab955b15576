#pragma once

#include <array>
#include <filesystem>

#include "models/formats/model_folder.h"

namespace trainyard {

// All that a step changes: three flat fp32 buffers, an ops::StepState, and what fp8 scales by.
struct TrainingState {
  // In the order in which they are written.
  enum Buffer : std::uint8_t { kWeights, kFirstMoment, kSecondMoment };

  std::array<at::Tensor, 3> buffers;
  at::Tensor counters;
  at::Tensor fp8_amax;  // undefined in other precisions
};

// As models::ValuesOf, for one buffer after the other.
using StateValues = std::function<at::Tensor(TrainingState::Buffer, const models::Parameter&)>;

// All but the weights: by parameter name, shaped as the weights are stored, without padding. The
// first part has the scalars. Returns the file's name.
std::string write_optimizer_state(const std::filesystem::path& folder,
                                  const models::ParameterLayout& layout, const TrainingState& state,
                                  const StateValues& values, models::FilePart part);

// Into a state with the store's owned parts. A checkpoint from another precision leaves fp8_amax as
// it is.
void read_optimizer_state(const std::filesystem::path& folder, const models::ParameterStore& store,
                          const TrainingState& state);

}  // namespace trainyard
