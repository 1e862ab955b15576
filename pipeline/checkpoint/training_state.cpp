#include "pipeline/checkpoint/training_state.h"

#include <cstddef>
#include <deque>

#include "models/formats/safetensors.h"
#include "models/ops/adamw.h"

namespace trainyard {
namespace {

constexpr const char* kOptimizerStem = "optimizer";
constexpr const char* kFp8Amax = "fp8_peaks";
constexpr std::array kMoments{std::pair{TrainingState::kFirstMoment, ".exp_avg"},
                              std::pair{TrainingState::kSecondMoment, ".exp_avg_sq"}};

models::NamedTensors stored_counters(const TrainingState& state) {
  using ops::field_at;
  using ops::StepState;
  return {{"updates", field_at(state.counters, offsetof(StepState, updates))},
          {"loss_scale", field_at(state.counters, offsetof(StepState, loss_scale))},
          {"steps_at_scale", field_at(state.counters, offsetof(StepState, steps_at_scale))}};
}

}  // namespace

std::string write_optimizer_state(const std::filesystem::path& folder,
                                  const models::ParameterLayout& layout, const TrainingState& state,
                                  const StateValues& values, models::FilePart part) {
  std::vector<models::LazyTensor> tensors;
  if (part.index == 0) {
    models::NamedTensors scalars = stored_counters(state);
    if (state.fp8_amax.defined()) scalars.emplace_back(kFp8Amax, state.fp8_amax);
    for (const auto& named : scalars)
      tensors.push_back({named.first, named.second.sizes().vec(), [=] { return named.second; }});
  }
  for (const auto& moment : kMoments) {
    for (const models::Parameter& parameter : layout.parameters()) {
      if (!part.holds(parameter)) continue;
      tensors.push_back({parameter.name + moment.second, parameter.stored_shape(),
                         [&] { return values(moment.first, parameter); }});
    }
  }
  const std::string name = part.file_name(kOptimizerStem);
  models::write_safetensors(folder / name, tensors, models::Storage::kFloat32);
  return name;
}

void read_optimizer_state(const std::filesystem::path& folder, const models::ParameterStore& store,
                          const TrainingState& state) {
  const auto count = static_cast<int>(models::weight_files(folder).size());
  std::deque<models::SafetensorsReader> files;
  for (models::FilePart part{0, count}; part.index < count; ++part.index)
    files.emplace_back(folder / part.file_name(kOptimizerStem));

  for (const auto& [name, tensor] : stored_counters(state)) files[0].read_into(name, tensor);
  if (state.fp8_amax.defined() && files[0].has(kFp8Amax))
    files[0].read_into(kFp8Amax, state.fp8_amax);
  for (const auto& moment : kMoments) {
    store.fill_state(state.buffers.at(moment.first), [&](const models::Parameter& parameter,
                                                         const ops::StoredRows& destination) {
      const auto& values = std::get<at::Tensor>(destination);
      files[parameter.bucket % count].read_into(parameter.name + moment.second,
                                                parameter.stored_transposed ? values.t() : values);
    });
  }
}

}  // namespace trainyard
