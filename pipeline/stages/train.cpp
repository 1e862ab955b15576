#include "pipeline/stages/train.h"

#include <spdlog/spdlog.h>

#include "models/layers/freezing.h"
#include "pipeline/distributed/rpc.h"
#include "pipeline/model_source/base_lookup.h"
#include "pipeline/run/console.h"
#include "pipeline/stages/plan.h"
#include "pipeline/train/disk_space.h"
#include "pipeline/train/learner.h"
#include "pipeline/train/overfitting.h"
#include "pipeline/train/recorder.h"
#include "pipeline/train/trainer.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

// The run's own newest checkpoint, else that of train.from, else none.
fs::path choose_start(const Experiment& experiment) {
  const CheckpointFolders checkpoints(experiment.folder().checkpoints());
  if (const std::optional<fs::path> own = checkpoints.newest_intact()) {
    spdlog::info("train: resuming from {}", shown(*own));
    return *own;
  }
  if (experiment.config().train.from.has_value()) {
    spdlog::info("train: starting from {}", shown(experiment.source_checkpoint()));
    return experiment.source_checkpoint();
  }
  const Path& pretrained = experiment.config().model.pretrained;
  spdlog::info("train: starting from {}, as there is no checkpoint",
               pretrained.has_value() ? shown(*pretrained) : "random weights");
  return {};
}

// So that the run does not need its source from here on.
fs::path adopt_source(const Experiment& experiment, const fs::path& source) {
  CheckpointRecord record = CheckpointRecord::read(source);
  fs::path own = CheckpointFolders(experiment.folder().checkpoints()).path_of(record.progress.step);
  fs::create_directory(own.parent_path());
  data::StagedFolder staged(own);
  for (const auto& [name, checksum] : record.checksums.items()) {
    fs::copy_file(source / name, staged.path() / fs::path(name).filename());
  }
  record.identity = experiment.identity();
  record.progress.source_step = record.progress.step;
  record.validation_loss = nullptr;
  record.write(staged.path());
  staged.commit();
  return own;
}

std::string choose_precision(Experiment& experiment, const distributed::Machine& machine) {
  const std::string earlier = experiment.earlier_precision();
  std::string precision = training_precision(experiment, machine);
  if (precision == "fp16" && overflows_fp16(experiment))
    spdlog::warn(
        "the published weights of this family overflow fp16; if steps are skipped, use bf16 or "
        "fp32");
  if (earlier != "auto" && earlier != precision) {
    spdlog::warn("this run started in {}, which does not suit this device ({}); going on in {}",
                 earlier, machine.device_name(), precision);
  }
  return precision;
}

void warn_of_family(const ModelSettings& model) {
  if (model.pretrained.has_value()) return;
  const std::string& warning = models::find_family(*model.architecture)->warning_for_new_models;
  if (!warning.empty()) spdlog::warn("{}", warning);
}

// As when a run's config.toml, which spells out every size, is given another width.
void warn_of_sizes_left_behind(const ModelSettings& model) {
  if (!model.base_width.has_value() || *model.base_width == *model.width) return;
  const auto stays = [&](const Whole& size) {
    return model.width.from_command_line() && !size.from_command_line();
  };
  if (model.ffn_width.given() && stays(model.ffn_width))
    spdlog::warn(
        "muP assumes that the MLP grows with the width, but {} fixes model.ffn_width; set that too",
        model.ffn_width.origin);
  if (model.head_width.given() && stays(model.head_width) && stays(model.heads))
    spdlog::warn(
        "muP assumes that attention grows with the width, but {} fixes model.head_width; set "
        "model.heads too",
        model.head_width.origin);
}

std::string describe_adapters(const models::LanguageModel& model) {
  const models::ModelSpec& spec = model.spec();
  if (!spec.lora) return "";
  return fmt::format(", frozen{}, and {} trainable ones for LoRA of rank {},",
                     models::is_quantized(spec) ? " in NF4" : "",
                     short_count(static_cast<double>(model.layout().trainable_count())),
                     spec.lora->rank);
}

// Says what becomes of a pretrained adapter, and returns the base of the run's own, if it has one.
std::optional<models::AdapterBase> settle_base(const Config& config, const TrainingRequest& request,
                                               const models::ModelSpec& spec) {
  const models::ModelFiles& start = request.start;
  const models::StoredModel stored =
      start.adapters.empty() ? models::StoredModel() : models::inspect_model(start);
  const bool continues = stored.continues_in(spec);
  if (!request.resumes && !start.adapters.empty()) {
    spdlog::info("train: {} the adapter {}, as {}", continues ? "continuing" : "first merging",
                 shown(start.top()),
                 !spec.lora  ? "all weights are trained"
                 : continues ? "[lora] has its shape"
                             : "[lora] has another rank or other modules");
  }
  if (!spec.lora) return std::nullopt;
  const models::ModelFiles base = continues ? start.without_top() : start;
  if (!request.resumes && !base.adapters.empty()) {
    spdlog::warn(
        "the new adapter's base is another adapter, which peft would leave out without a word; "
        "for use outside Trainyard, `trainyard export` the result");
  }
  if (is_checkpoint(base.top())) {
    spdlog::warn(
        "the adapter will always need its base {}, a checkpoint that its run may delete or "
        "replace; `trainyard export` makes a copy to train on",
        shown(base.top()));
  }
  return describe_base(base, *config.model.quantize == "nf4" || (continues && stored.wants_nf4));
}

void announce(Experiment& experiment, const distributed::Machine& machine,
              const std::string& precision, const Learner& learner, std::int64_t total_steps) {
  const Config& config = experiment.config();
  const MemoryPlan& plan = learner.stepper.plan();
  Json launch = machine.describe();
  launch["placement"].update(plan.json());
  launch["placement"]["cuda_graphs"] = learner.stepper.uses_graphs();
  experiment.record_launch(precision, launch, total_steps);
  spdlog::info(
      "train: {} with {} parameters{} {}on {}, in {} with {} kernels; batches of {}, {}",
      learner.model.spec().architecture,
      short_count(static_cast<double>(learner.model.layout().count())),
      describe_adapters(learner.model),
      machine.processes() == 1 ? "" : fmt::format("in {} processes, each ", machine.processes()),
      machine.device_name(), precision, machine.fused() ? "fused" : "reference",
      *config.train.batch_size, plan.describe());
  if (config.model.base_width.has_value())
    spdlog::info("train: scaled by muP from a width of {}", *config.model.base_width);
}

Summary lead_training(Experiment& experiment, const PreparedData& data,
                      const distributed::Machine& machine) {
  const Config& config = experiment.config();
  const RunFolder& folder = experiment.folder();
  fs::path start = choose_start(experiment);
  if (!start.empty() && start.parent_path() != folder.checkpoints() &&
      *config.checkpoint.keep > 0) {
    start = adopt_source(experiment, start);
  }
  if (start.empty()) {
    warn_of_many_epochs(config, planned_epochs(experiment).value_or(0));
    warn_of_family(config.model);
    warn_of_sizes_left_behind(config.model);
  }
  TrainingRequest request{choose_precision(experiment, machine),
                          data.tokenizer.size(),
                          data.train.folder(),
                          data.validation.folder(),
                          {},
                          !start.empty()};
  if (request.resumes) {
    request.start = experiment.files_of(start);
  } else if (config.model.pretrained.has_value()) {
    request.start = experiment.preparation().pretrained().files();
  }
  distributed::call_workers(machine.group(), distributed::Procedure::kTrain, request);
  std::optional<Recorder> recorder;
  return execute(
      request, config, machine,
      [&](const Learner& learner, const Progress& progress, std::int64_t total_steps) -> Recorder& {
        const Companions companions{data.tokenizer,
                                    settle_base(config, request, learner.model.spec())};
        experiment.release_source();
        announce(experiment, machine, request.precision, learner, total_steps);
        warn_of_little_disk(config, folder, learner.model.layout(), total_steps - progress.step);
        Summary{.status = Status::kRunning, .step = progress.step}.write(folder.path());
        recorder.emplace(config, folder, experiment.identity(), companions, progress.step);
        experiment.on_writing();
        return *recorder;
      });
}

void record_early_end(const RunFolder& folder, const distributed::Verdict& verdict) {
  try {
    folder.check_is_in_place();
    Summary summary = Summary::read(folder.path()).value_or(Summary{});
    if (summary.status == Status::kDiverged || summary.status == Status::kFinished) return;
    const bool stopped = verdict.kind == distributed::Verdict::Kind::kStopped;
    summary.status = stopped ? Status::kInterrupted : Status::kFailed;
    summary.reason = verdict.message;
    summary.write(folder.path());
  } catch (const std::exception& second) {  // as on a full disk; the first error is the one to tell
    spdlog::debug("the failure could not be recorded: {}", second.what());
  }
}

}  // namespace

Summary train(Experiment& experiment, const distributed::Machine& machine) {
  experiment.check();
  if (const std::optional<Summary> ended = ended_training(experiment)) {
    spdlog::info("train: skipped, as this run {} at step {}",
                 ended->status == Status::kFinished ? "finished" : "diverged", ended->step);
    return *ended;
  }
  const TrainSettings& settings = experiment.config().train;
  if ((settings.from.has_value() && settings.epochs.has_value()) ||
      experiment.preparation().holds_examples()) {
    experiment.preparation().prepare(experiment.fixed_tokenizer());  // to know the lengths
  }
  check_training_can_start(experiment, machine);
  const PreparedData& data = experiment.open();
  const distributed::Scope recording = machine.group().before_abandoning(
      [&](const distributed::Verdict& verdict) { record_early_end(experiment.folder(), verdict); });
  try {
    Summary summary = lead_training(experiment, data, machine);
    experiment.conclude(summary);
    if (summary.status == Status::kFinished)
      warn_of_risen_validation_loss(experiment.folder().path());
    return summary;
  } catch (const std::exception& error) {
    machine.group().end(error);
  }
}

}  // namespace trainyard
