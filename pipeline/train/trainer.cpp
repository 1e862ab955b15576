#include "pipeline/train/trainer.h"

#include <spdlog/spdlog.h>

#include "data/text/plural.h"
#include "models/formats/model_folder.h"
#include "pipeline/evaluate/scoring.h"
#include "pipeline/model_source/pretrained.h"
#include "pipeline/train/loop.h"
#include "pipeline/train/reference.h"

namespace trainyard {
namespace {

models::ModelSpec spec_for(const TrainingRequest& request, const Config& config) {
  if (!config.model.pretrained.has_value()) return config.model_spec(request.vocabulary);
  return pretrained_spec(config, request.start);
}

void warn_of_truncation(const char* split, const data::Dataset& rows, std::int64_t context) {
  if (rows.examples_cut_short() + rows.examples_left_out() == 0) return;
  spdlog::warn(
      "{}: the context of {} cuts {} short, and skips {} for want of a trained token; a larger "
      "model.context would keep them",
      split, context, data::counted(rows.examples_cut_short(), "example"),
      rows.examples_left_out());
}

Progress restore(const TrainingRequest& request, const Config& config, Learner& learner) {
  if (request.resumes) {
    learner.load(request.start);
    return CheckpointRecord::read(request.start.top()).progress;
  }
  if (config.model.pretrained.has_value()) {
    models::read_weights(request.start, learner.model, *config.run.seed);
  } else {
    learner.model.store().initialize(*config.run.seed);
  }
  return {};
}

}  // namespace

Summary execute(const TrainingRequest& request, const Config& config,
                const distributed::Machine& machine, const BeginRecord& begin_record) {
  distributed::Group& group = machine.group();
  const Setting<Seconds>& time_limit = config.run.time_limit;
  StopRequest stop(time_limit.has_value() ? std::optional(*time_limit) : std::nullopt);
  // It outlives an error: freeing it would wait for a GPU that may be waiting for a lost rank.
  std::unique_ptr<Learner> learner;
  try {
    const models::ModelSpec spec = spec_for(request, config);
    const data::TokenStream train_tokens(request.train);
    const data::TokenStream validation_tokens(request.validation);
    if (train_tokens.holds_pairs()) config.use_dpo_defaults();  // only rank 0 has seen the records
    const bool masks = *config.train.document_mask;
    data::Dataset train = dataset_with_targets(train_tokens, spec.context, masks);
    train.weigh(config.data.weights.value_or({}));
    data::Dataset validation = dataset_with_targets(validation_tokens, spec.context, masks);
    warn_of_truncation("train", train, spec.context);
    warn_of_truncation("validation", validation, spec.context);
    learner = fit_learner(config, spec.for_at_most(std::max(train.length(), validation.length())),
                          machine.placement(request.precision), machine.memory(), group,
                          train.survey(*config.train.batch_size));
    const Progress progress = restore(request, config, *learner);
    group.barrier();
    const EnergyMeter energy(machine);
    const std::int64_t steps =
        Schedule(config, {train.count(), train.length()}, progress.position()).total_steps();
    const TrainingJob job{
        config, train,  validation,
        stop,   energy, begin_record ? &begin_record(*learner, progress, steps) : nullptr};
    if (train.holds_pairs()) {
      Json reference =
          set_reference({train, validation}, *learner, request.resumes ? request.start.top() : "");
      if (job.recorder != nullptr) job.recorder->keep_reference(std::move(reference));
    }
    Summary summary = TrainingLoop(job, *learner, progress).run();
    if (summary.status != Status::kFinished) stop.grant();
    return summary;
  } catch (const std::exception& error) {
    group.end(error);
  }
}

}  // namespace trainyard
