#pragma once

#include "data/sample_order.h"
#include "pipeline/train/learner.h"
#include "tests/support/configs.h"

namespace trainyard {

// One row for each count of targets.
inline data::Batch batch_with(const models::ModelSpec& spec,
                              const std::vector<std::int64_t>& targets, std::uint64_t seed = 0) {
  data::Batch batch(std::ssize(targets), spec.context);
  std::uint64_t counter = data::mix(seed);
  for (std::int64_t at = 0; at < std::ssize(batch.inputs); ++at) {
    batch.inputs[at] = static_cast<data::Token>(data::mix(counter++) % spec.vocabulary);
    if (at % spec.context < targets[at / spec.context]) batch.targets[at] = batch.inputs[at] / 2;
  }
  return batch;
}

// With initial weights, and a budget that rules nothing out.
inline std::unique_ptr<Learner> make_learner(
    const models::ModelSpec& spec, const models::Placement& placement,
    const std::vector<std::string>& settings,
    distributed::Group& group = distributed::Group::alone()) {
  auto learner = fit_learner(Config({overrides(settings)}), spec, placement, {1e15}, group);
  learner->model.store().initialize(1);
  return learner;
}

inline ops::StepState step(Learner& learner, const data::Batch& batch, double learning_rate) {
  learner.stepper.submit(batch, learning_rate);
  return learner.stepper.finish_beyond(0).value().state;
}

// After one update, a multiple of the gradient.
inline at::Tensor first_moments(const Learner& learner) { return learner.state().first_moment; }

}  // namespace trainyard
