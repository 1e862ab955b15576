#include "pipeline/train/recorder.h"

#include <spdlog/spdlog.h>

#include <cmath>

#include "data/storage/checksums.h"
#include "data/storage/stored_json.h"
#include "pipeline/checkpoint/folders.h"

namespace trainyard {

Recorder::Recorder(const Config& config, const RunFolder& run, const Json& identity,
                   Companions companions, std::int64_t step)
    : config_(config),
      run_(run),
      identity_(identity),
      companions_(std::move(companions)),
      metrics_(run.path(), step) {}

void Recorder::save(const models::ModelSpec& spec, const WriteTensors& write,
                    CheckpointRecord record, const Destinations& destinations) {
  record.identity = identity_;
  const Progress& progress = record.progress;
  const auto save_in = [&](const std::filesystem::path& folder) {
    save_checkpoint(folder, spec, write, companions_, record);
    spdlog::debug("step {}: saved {}", progress.step, shown(folder));
  };
  run_.while_in_place([&] {
    metrics_.sync();
    // First, since a run that resumes from checkpoints/ does not come back to this step.
    if (destinations.best) save_in(run_.best());
    if (!destinations.numbered) return;
    std::filesystem::create_directory(run_.checkpoints());
    const CheckpointFolders checkpoints(run_.checkpoints());
    save_in(checkpoints.path_of(progress.step));
    // While steps are failing, the older checkpoints may be the last good ones.
    if (progress.bad_steps_in_a_row == 0)
      checkpoints.remove_old(*config_.checkpoint.keep, destinations.pinned_step);
  });
}

void Recorder::save_model(const models::LanguageModel& model, const models::ValuesOf& weights,
                          const std::function<void()>& wait_for_checkpoint) const {
  constexpr int kCopies = 8;  // three each in checkpoints/ and best/, this one, and one to spare
  std::error_code unknown;
  if (std::filesystem::space(run_.path(), unknown).available <
      kCopies * sizeof(float) * model.layout().size())
    wait_for_checkpoint();
  run_.while_in_place([&] {
    data::StagedFolder staged(run_.model());
    write_model(staged.path(), model, weights, companions_,
                models::type_named(*config_.checkpoint.model_dtype));
    data::write_checksums(staged.path(), data::is_weights_or_tokenizer);
    wait_for_checkpoint();
    staged.commit();
  });
}

double Recorder::best_loss() const {
  try {
    const Json loss = CheckpointRecord::read(run_.best()).validation_loss;
    return loss.is_number() ? loss.get<double>() : INFINITY;
  } catch (const data::DamagedFile&) {
    return INFINITY;
  }
}

}  // namespace trainyard
