#include "pipeline/checkpoint/checkpoint.h"

#include <spdlog/spdlog.h>

#include "data/storage/files.h"
#include "models/formats/model_folder.h"
#include "pipeline/checkpoint/held_folder.h"
#include "pipeline/config/sources.h"

namespace trainyard {
namespace {

void write_model(const std::filesystem::path& folder, const models::LanguageModel& model,
                 const at::Tensor& weights, const data::Tokenizer& tokenizer) {
  models::write_model_folder(folder, model, weights,
                             {tokenizer.conventions().begin, tokenizer.conventions().stops});
  tokenizer.save(folder);
}

}  // namespace

void export_model(const std::filesystem::path& folder, const models::LanguageModel& model,
                  const at::Tensor& weights, const data::Tokenizer& tokenizer) {
  data::StagedFolder staged(folder);
  write_model(staged.path(), model, weights, tokenizer);
  staged.commit();
}

void save_checkpoint(const std::filesystem::path& folder, const models::LanguageModel& model,
                     const TrainingState& state, const data::Tokenizer& tokenizer,
                     CheckpointRecord record) {
  data::StagedFolder staged(folder);
  write_model(staged.path(), model, state.weights, tokenizer);
  write_optimizer_state(staged.path(), model.layout(), state);
  record.write(staged.path());
  // A reader of the folder that this replaces gets time to finish, but cannot hold the run up.
  if (!when_not_held(folder, std::chrono::minutes(1), [&] { staged.commit(); })) {
    spdlog::warn("{} is still being read, so it keeps an earlier step", shown(folder));
  }
}

void load_checkpoint(const std::filesystem::path& folder, models::LanguageModel& model,
                     const TrainingState& state) {
  models::read_weights(folder, model);
  read_optimizer_state(folder, model.layout(), state, model.store().owned());
}

}  // namespace trainyard
