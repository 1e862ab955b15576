#include "pipeline/checkpoint/checkpoint.h"

#include <spdlog/spdlog.h>

#include "data/storage/checksums.h"
#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "models/formats/model_folder.h"
#include "pipeline/checkpoint/held_folder.h"
#include "pipeline/config/sources.h"

namespace trainyard {
namespace {

constexpr const char* kReferenceFile = "dpo_reference.json";
constexpr data::StoredFormat kReferenceFormat{"trainyard-dpo-reference", 1};

void write_all_but_weights(const std::filesystem::path& folder, const models::ModelSpec& spec,
                           const Companions& companions, models::Storage type) {
  const data::Conventions& conventions = companions.tokenizer.conventions();
  if (companions.base) {
    models::write_adapter_config(folder, spec, *companions.base);
  } else {
    models::write_config(folder, spec, {conventions.begin, conventions.stops}, type);
  }
  companions.tokenizer.save(folder);
}

}  // namespace

void write_model(const std::filesystem::path& folder, const models::LanguageModel& model,
                 const models::ValuesOf& weights, const Companions& companions,
                 models::Storage type) {
  models::write_weights(folder, model, weights, type);
  write_all_but_weights(folder, model.spec(), companions, type);
}

nlohmann::json write_tensors(const std::filesystem::path& folder,
                             const models::LanguageModel& model, const TrainingState& state,
                             const StateValues& values, models::FilePart part) {
  const std::filesystem::path weights =
      folder / models::write_weights(folder, model,
                                     std::bind_front(values, TrainingState::kWeights),
                                     models::Storage::kFloat32, part);
  const std::filesystem::path moments =
      folder / write_optimizer_state(folder, model.layout(), state, values, part);
  nlohmann::json checksums = data::checksums_by_name({weights, moments});  // while the disk works
  for (const std::filesystem::path& file : {weights, moments}) data::File::for_reading(file).sync();
  return checksums;
}

void save_checkpoint(const std::filesystem::path& folder, const models::ModelSpec& spec,
                     const WriteTensors& write, const Companions& companions,
                     CheckpointRecord record) {
  data::StagedFolder staged(folder);
  record.checksums = write(staged.path());
  write_all_but_weights(staged.path(), spec, companions, models::Storage::kFloat32);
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
  read_optimizer_state(files.top(), model.store(), state);
}

}  // namespace trainyard
