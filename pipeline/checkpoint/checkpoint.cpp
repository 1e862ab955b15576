#include "pipeline/checkpoint/checkpoint.h"

#include <spdlog/spdlog.h>

#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "models/formats/model_folder.h"
#include "pipeline/checkpoint/held_folder.h"
#include "pipeline/config/sources.h"

namespace trainyard {
namespace {

constexpr const char* kReferenceFile = "dpo_reference.json";
constexpr data::StoredFormat kReferenceFormat{"trainyard-dpo-reference", 1};

}  // namespace

void write_model(const std::filesystem::path& folder, const models::LanguageModel& model,
                 const at::Tensor& weights, const Companions& companions, models::Storage type) {
  const data::Conventions& conventions = companions.tokenizer.conventions();
  if (companions.base) {
    models::write_adapter_folder(folder, model, weights, *companions.base, type);
  } else {
    models::write_model_folder(folder, model, weights, {conventions.begin, conventions.stops},
                               type);
  }
  companions.tokenizer.save(folder);
}

void save_checkpoint(const std::filesystem::path& folder, const models::LanguageModel& model,
                     const TrainingState& state, const Companions& companions,
                     CheckpointRecord record) {
  data::StagedFolder staged(folder);
  write_model(staged.path(), model, state.weights, companions, models::Storage::kFloat32);
  write_optimizer_state(staged.path(), model.layout(), state);
  if (!companions.reference.is_null())
    data::write_stored_json(staged.path() / kReferenceFile, kReferenceFormat,
                            {{"log_odds", companions.reference}});
  record.write(staged.path());
  // A reader of the folder that this replaces gets time to finish, but cannot hold the run up.
  if (!when_not_held(folder, std::chrono::minutes(1), [&] { staged.commit(); })) {
    spdlog::warn("{} is still being read, so it keeps an earlier step", shown(folder));
  }
}

nlohmann::json read_reference(const std::filesystem::path& checkpoint) {
  return data::read_stored_json(checkpoint / kReferenceFile, kReferenceFormat).at("log_odds");
}

void load_checkpoint(const models::ModelFiles& files, models::LanguageModel& model,
                     const TrainingState& state) {
  models::read_weights(files, model);
  read_optimizer_state(files.top(), model.layout(), state, model.store().owned());
}

}  // namespace trainyard
