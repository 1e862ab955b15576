#pragma once

#include <filesystem>

#include "data/tokenizer/tokenizer.h"
#include "pipeline/train/held_folder.h"

// From what users call MODEL to a folder. Throws std::invalid_argument with the reason.
namespace trainyard {

// For both, a sweep stands for its best trial.

// A run's model/, else its newest checkpoint; a checkpoint or a Hugging Face folder as it is.
HeldFolder find_model(const std::filesystem::path& named);

// A run's newest checkpoint, or a checkpoint as it is.
HeldFolder find_checkpoint(const std::filesystem::path& named);

data::Tokenizer tokenizer_of_model(const std::filesystem::path& folder);

}  // namespace trainyard
