#include "pipeline/train/trainer.h"

#include <spdlog/spdlog.h>

#include "models/folder/model_folder.h"
#include "pipeline/evaluate/scoring.h"
#include "pipeline/stages/pretrained.h"
#include "pipeline/train/loop.h"

namespace trainyard {
namespace {

models::ModelSpec spec_for(const TrainingOrder& order, const Config& config) {
  if (!config.model.pretrained.has_value()) return config.model_spec(order.vocabulary);
  return pretrained_spec(config, order.checkpoint.empty() ? order.pretrained : order.checkpoint);
}

void warn_of_truncation(const char* split, const data::Rows& rows, std::int64_t context) {
  if (rows.examples_cut_short() + rows.examples_left_out() == 0) return;
  spdlog::warn(
      "{}: the context of {} cuts {} examples short, and leaves {} without a target, which are "
      "skipped; a larger model.context would keep them",
      split, context, rows.examples_cut_short(), rows.examples_left_out());
}

Progress restore(const TrainingOrder& order, const Config& config, Learner& learner) {
  if (!order.pretrained.empty()) {
    models::read_weights(order.pretrained, learner.model);
    return {};
  }
  if (order.checkpoint.empty()) {
    learner.model.table().initialize(*config.run.seed);
    return {};
  }
  load_checkpoint(order.checkpoint, learner);
  return CheckpointRecord::read(order.checkpoint).progress;
}

void finish(const TrainingJob& job, Learner& learner, Summary& summary) {
  learner.parallel.with_whole(learner.model.table().master(), [&](const at::Tensor& weights) {
    if (job.recorder != nullptr) job.recorder->save_model(learner.model, weights);
  });
  summary.metrics.update(
      score_rows(learner.model, job.validation, learner.scoring_rows(), learner.parallel.group())
          .metrics("validation"));
}

}  // namespace

Summary carry_out(const TrainingOrder& order, const Config& config,
                  const hardware::Machine& machine, const BeginRecord& begin_record) {
  distributed::Group& group = machine.group();
  const Setting<Seconds>& time_limit = config.run.time_limit;
  StopRequest stop(time_limit.has_value() ? std::optional(*time_limit) : std::nullopt);
  // It outlives an error: freeing it would wait for a GPU that may be waiting for a lost rank.
  std::unique_ptr<Learner> learner;
  try {
    const models::ModelSpec spec = spec_for(order, config);
    const data::TokenStream train_tokens(order.train);
    const data::TokenStream validation_tokens(order.validation);
    data::Rows train = rows_with_targets(train_tokens, spec.context);
    train.weigh(config.data.weights.value_or({}));
    const data::Rows validation = rows_with_targets(validation_tokens, spec.context);
    warn_of_truncation("train", train, spec.context);
    warn_of_truncation("validation", validation, spec.context);
    learner = fit_learner(config, spec.for_at_most(std::max(train.length(), validation.length())),
                          machine.placement(order.precision), machine.memory(), group);
    const Progress progress = restore(order, config, *learner);
    group.barrier();
    const EnergyMeter energy(machine);
    const TrainingJob job{config,     train,
                          validation, stop,
                          energy,     begin_record ? &begin_record(*learner, progress) : nullptr};
    Summary summary = TrainingLoop(job, *learner, progress).run();
    if (summary.status == Status::kFinished) {
      finish(job, *learner, summary);
    } else {
      stop.grant();
    }
    return summary;
  } catch (const std::exception& error) {
    group.end(error);
  }
}

}  // namespace trainyard
