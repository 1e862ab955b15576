#pragma once

#include "data/tokenizer/tokenizer.h"
#include "models/layers/language_model.h"
#include "pipeline/checkpoint/record.h"
#include "pipeline/checkpoint/training_state.h"

// The writers take only names and shapes from `model`, so they may run while it trains on.
namespace trainyard {

// A Hugging Face folder with the tokenizer. It appears whole or not at all, as do checkpoints.
void export_model(const std::filesystem::path& folder, const models::LanguageModel& model,
                  const at::Tensor& weights, const data::Tokenizer& tokenizer);

// The same, plus the optimizer's state and the record.
void save_checkpoint(const std::filesystem::path& folder, const models::LanguageModel& model,
                     const TrainingState& state, const data::Tokenizer& tokenizer,
                     CheckpointRecord record);

// Each rank reads its own part, however the state was divided when it was saved.
void load_checkpoint(const std::filesystem::path& folder, models::LanguageModel& model,
                     const TrainingState& state);

}  // namespace trainyard
