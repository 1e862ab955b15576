#include "pipeline/checkpoint/training_state.h"

#include <cstddef>

#include "models/formats/safetensors.h"
#include "models/ops/adamw.h"

namespace trainyard {
namespace {

constexpr const char* kOptimizerFile = "optimizer.safetensors";
constexpr const char* kFp8Amax = "fp8_peaks";

// Of the parameters in `range`, which is what the state's buffers cover.
models::NamedTensors stored_state(const models::ParameterLayout& layout, const TrainingState& state,
                                  models::Range range) {
  using ops::field_at;
  using ops::StepState;
  models::NamedTensors named{
      {"updates", field_at(state.counters, offsetof(StepState, updates))},
      {"loss_scale", field_at(state.counters, offsetof(StepState, loss_scale))},
      {"steps_at_scale", field_at(state.counters, offsetof(StepState, steps_at_scale))}};
  for (const models::Parameter& parameter : layout.parameters()) {
    if (!range.holds(parameter)) continue;
    named.emplace_back(parameter.name + ".exp_avg",
                       parameter.as_stored(state.first_moment, range.offset));
    named.emplace_back(parameter.name + ".exp_avg_sq",
                       parameter.as_stored(state.second_moment, range.offset));
  }
  return named;
}

}  // namespace

void write_optimizer_state(const std::filesystem::path& folder,
                           const models::ParameterLayout& layout, const TrainingState& state) {
  models::NamedTensors named = stored_state(layout, state, {0, layout.size()});
  if (state.fp8_amax.defined()) named.emplace_back(kFp8Amax, state.fp8_amax);
  models::write_safetensors(folder / kOptimizerFile, named);
}

void read_optimizer_state(const std::filesystem::path& folder,
                          const models::ParameterLayout& layout, const TrainingState& state,
                          models::Range owned) {
  const models::SafetensorsReader file(folder / kOptimizerFile);
  for (const auto& [name, tensor] : stored_state(layout, state, owned))
    file.read_into(name, tensor);
  if (state.fp8_amax.defined() && file.has(kFp8Amax)) file.read_into(kFp8Amax, state.fp8_amax);
}

}  // namespace trainyard
