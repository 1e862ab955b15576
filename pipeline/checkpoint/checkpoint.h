#pragma once

#include "data/tokenizer/tokenizer.h"
#include "models/formats/adapter_config.h"
#include "models/layers/language_model.h"
#include "pipeline/checkpoint/record.h"
#include "pipeline/checkpoint/training_state.h"

// The writers take only names and shapes from `model`, so they may run while it trains on.
namespace trainyard {

// What a saved model has beside its weights.
struct Companions {
  const data::Tokenizer& tokenizer;
  std::optional<models::AdapterBase> base;  // if it is an adapter
  nlohmann::json reference = nullptr;       // DPO's, for checkpoints alone
};

// Fills a Hugging Face or PEFT folder, with the tokenizer.
void write_model(const std::filesystem::path& folder, const models::LanguageModel& model,
                 const models::ValuesOf& weights, const Companions& companions,
                 models::Storage type);

// One part of a checkpoint's weights and optimizer state, in fp32 and synced to the disk. Returns
// the checksums of its files.
nlohmann::json write_tensors(const std::filesystem::path& folder,
                             const models::LanguageModel& model, const TrainingState& state,
                             const StateValues& values, models::FilePart part = {});
// Sees to it that all parts are written into a folder, and returns all their checksums.
using WriteTensors = std::function<nlohmann::json(const std::filesystem::path&)>;

// Those, the rest of the model's folder and the record. It appears whole or not at all.
void save_checkpoint(const std::filesystem::path& folder, const models::ModelSpec& spec,
                     const WriteTensors& write, const Companions& companions,
                     CheckpointRecord record);

nlohmann::json read_reference(const std::filesystem::path& checkpoint);

// Each rank reads its own part, however the state was divided when it was saved.
void load_checkpoint(const models::ModelFiles& files, models::LanguageModel& model,
                     const TrainingState& state);

}  // namespace trainyard
