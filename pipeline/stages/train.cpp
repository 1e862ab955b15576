#include "pipeline/stages/train.h"

#include <spdlog/spdlog.h>

#include "pipeline/evaluate/scoring.h"
#include "pipeline/stages/plan.h"
#include "pipeline/train/loop.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

// The run's own newest checkpoint, else that of train.from, else fresh weights.
Progress restore(const Experiment& experiment, const data::Tokenizer& tokenizer, Learner& learner) {
  const CheckpointShelf shelf(experiment.folder().checkpoints());
  if (const std::optional<fs::path> own = shelf.newest_whole()) {
    spdlog::info("train: resuming from {}", shown(*own));
    load_checkpoint(*own, learner);
    return CheckpointRecord::read(*own).progress;
  }
  if (experiment.config().train.from.has_value()) {
    const fs::path source = experiment.source_checkpoint();
    spdlog::info("train: starting from {}", shown(source));
    const CheckpointRecord record = CheckpointRecord::read(source);

    load_checkpoint(source, learner);
    // From here on the run does not need its source.
    save_checkpoint(shelf.place_of(record.progress.step), learner, tokenizer,
                    {record.progress, experiment.identity(), nullptr, {}});
    return record.progress;
  }
  spdlog::info("train: starting from random weights, as there is no checkpoint");
  learner.model.table().initialize(*experiment.config().run.seed);
  return {};
}

std::string choose_precision(const Experiment& experiment, const hardware::Machine& machine) {
  const std::string earlier = experiment.earlier_precision();
  std::string precision = machine.precision(experiment.config().train.precision, earlier);
  if (earlier != "auto" && earlier != precision) {
    spdlog::warn("this run started in {}, which does not suit this device ({}); going on in {}",
                 earlier, machine.device_name(), precision);
  }
  return precision;
}

Summary run_training(Experiment& experiment, const PreparedData& data,
                     const hardware::Machine& machine) {
  const Config& config = experiment.config();
  const RunFolder& folder = experiment.folder();
  const StopRequest stop(config.run.time_limit.has_value() ? std::optional(*config.run.time_limit)
                                                           : std::nullopt);
  const std::string precision = choose_precision(experiment, machine);
  Learner learner(config, config.model_spec(data.tokenizer.size()), machine.placement(precision));

  Json launch = machine.describe();
  launch["placement"].update(
      {{"micro_batch_size", learner.micro_batch_size}, {"cuda_graphs", learner.uses_graphs}});
  experiment.record_launch(precision, launch);
  const Progress progress = restore(experiment, data.tokenizer, learner);
  spdlog::info(
      "train: {} with {} parameters on {}, in {} with {} kernels, {} of {} sequences at a time",
      *config.model.architecture, short_count(static_cast<double>(learner.model.table().count())),
      machine.device_name(), precision, machine.fused() ? "fused" : "reference",
      learner.micro_batch_size, *config.train.batch_size);
  Summary{.status = Status::kRunning, .step = progress.step}.write(folder.path());

  const TrainingJob job{config,          folder, experiment.identity(), data.tokenizer, data.train,
                        data.validation, stop};
  Summary summary = TrainingLoop(job, learner, progress).run();
  if (summary.status == Status::kFinished) {
    export_model(folder.model(), learner.model, data.tokenizer);
    summary.metrics.update(score_stream(learner.model, data.validation, learner.micro_batch_size)
                               .metrics("validation"));
  }
  summary.write(folder.path());
  return summary;
}

void record_failure(const RunFolder& folder, const std::exception& error) noexcept {
  try {
    Summary summary = Summary::read(folder.path()).value_or(Summary{});
    summary.status = Status::kFailed;
    summary.reason = hardware::explain(error);
    summary.write(folder.path());
  } catch (const std::exception& second) {  // as on a full disk; the first error is the one to tell
    spdlog::debug("the failure could not be recorded: {}", second.what());
  }
}

}  // namespace

Summary train(Experiment& experiment, const hardware::Machine& machine) {
  experiment.check();
  if (const std::optional<Summary> ended = ended_training(experiment)) {
    spdlog::info("train: skipped, as this run {} at step {}",
                 ended->status == Status::kFinished ? "finished" : "diverged", ended->step);
    return *ended;
  }
  const TrainSettings& settings = experiment.config().train;
  if (settings.from.has_value() && settings.epochs.has_value()) {
    experiment.preparation().prepare(experiment.fixed_tokenizer());  // to know the length
  }
  check_training_can_start(experiment, machine);
  const PreparedData& data = experiment.open();
  try {
    return run_training(experiment, data, machine);
  } catch (const std::exception& error) {
    record_failure(experiment.folder(), error);
    throw;
  }
}

}  // namespace trainyard
