#include "pipeline/train/trainer.h"

#include "pipeline/evaluate/scoring.h"
#include "pipeline/train/loop.h"

namespace trainyard {
namespace {

Progress restore(const TrainingOrder& order, const Config& config, Learner& learner) {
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
      score_stream(learner.model, job.validation, learner.scoring_rows(), learner.parallel.group())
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
    const data::TokenStream train(order.train);
    const data::TokenStream validation(order.validation);
    learner = fit_learner(config, config.model_spec(order.vocabulary),
                          machine.placement(order.precision), machine.memory(), group);
    const Progress progress = restore(order, config, *learner);
    group.barrier();
    const TrainingJob job{config, train, validation, stop,
                          begin_record ? &begin_record(*learner, progress) : nullptr};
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
