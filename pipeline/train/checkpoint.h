#pragma once

#include "data/tokenizer/tokenizer.h"
#include "pipeline/train/checkpoint_record.h"
#include "pipeline/train/learner.h"

namespace trainyard {

// A Hugging Face folder with the tokenizer. It appears whole or not at all, as do checkpoints.
void export_model(const std::filesystem::path& folder, const models::LanguageModel& model,
                  const data::Tokenizer& tokenizer);

// The same, plus the optimizer's state and the record.
void save_checkpoint(const std::filesystem::path& folder, const Learner& learner,
                     const data::Tokenizer& tokenizer, CheckpointRecord record);

void load_checkpoint(const std::filesystem::path& folder, Learner& learner);

}  // namespace trainyard
