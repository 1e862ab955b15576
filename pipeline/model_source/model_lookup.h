#pragma once

#include <filesystem>

#include "pipeline/checkpoint/held_folder.h"
#include "pipeline/model_source/hub_download.h"

// From what users call MODEL to a folder. Throws std::invalid_argument with the reason.
namespace trainyard {

// For both, a sweep stands for its best trial.

// A run's model/, else its newest checkpoint; a checkpoint, Hugging Face or PEFT folder as it is.
// It must pass its checksums, and a run's checkpoint that fails them gives way to an older one.
// `named` comes from resolve_model(), so it is relative only for a model on the hub.
HeldFolder find_model(const std::filesystem::path& named, ModelParts parts = ModelParts::kAll);

// A run's newest checkpoint, or a checkpoint as it is.
HeldFolder find_checkpoint(const std::filesystem::path& named);

}  // namespace trainyard
