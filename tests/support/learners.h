#pragma once

#include "data/sample_order.h"
#include "pipeline/train/learner.h"
#include "tests/support/configs.h"

namespace trainyard {

// A row that fills the context for each count of targets.
inline data::Batch batch_with(const models::ModelSpec& spec,
                              const std::vector<std::int64_t>& targets, std::uint64_t seed = 0) {
  data::Batch batch;
  std::uint64_t counter = data::mix(seed);
  for (const std::int64_t count : targets) {
    data::Row& row = batch.emplace_back(data::Row{.segments = {spec.context}});
    for (std::int64_t at = 0; at < spec.context; ++at) {
      row.inputs.push_back(static_cast<data::Token>(data::mix(counter++) % spec.vocabulary));
      row.targets.push_back(at < count ? row.inputs.back() / 2 : data::kNoTarget);
    }
  }
  return batch;
}

// Examples of these lengths, whose first third is a prompt.
inline data::Batch examples_of(const models::ModelSpec& spec,
                               const std::vector<std::int64_t>& lengths, std::uint64_t seed = 0) {
  data::Batch batch = batch_with(spec, lengths, seed);
  for (std::size_t index = 0; index < batch.size(); ++index) {
    data::Row& row = batch[index];
    row.inputs.resize(lengths[index]);
    row.targets.resize(lengths[index]);
    std::fill_n(row.targets.begin(), lengths[index] / 3, data::kNoTarget);
    row.segments = {lengths[index]};
    row.dropout_key = static_cast<std::int32_t>(index + 1);
  }
  return batch;
}

inline data::RowSurvey survey_of(const data::Batch& batch) {
  data::RowSurvey survey{data::footprints_of(batch)};
  for (const data::Footprint& row : survey.sample) survey.largest = survey.largest.widened(row);
  return survey;
}

// With initial weights, and a budget that rules nothing out.
inline std::unique_ptr<Learner> make_learner(
    const models::ModelSpec& spec, const models::Placement& placement,
    const std::vector<std::string>& settings,
    distributed::Group& group = distributed::Group::alone(), const data::RowSurvey& rows = {},
    int ranks_per_host = 0) {
  auto learner = fit_learner(
      Config({overrides(settings)}), spec, placement,
      {.tensor_bytes = 1e15, .host_bytes = 1e15, .ranks_per_host = ranks_per_host}, group, rows);
  learner->model.store().initialize(1);
  return learner;
}

inline ops::StepState step(Learner& learner, const data::Batch& batch, double learning_rate) {
  learner.stepper.submit(batch, learning_rate);
  return learner.stepper.finish_beyond(0).value().state;
}

// After one update, a multiple of the gradient.
inline at::Tensor first_moments(const Learner& learner) { return learner.optimizer.first_moment(); }

}  // namespace trainyard
