#pragma once

#include <filesystem>
#include <memory>

#include "models/language_model.h"

// A model on disk is a Hugging Face folder: config.json and model.safetensors. Whatever is wrong
// with a user's folder throws std::invalid_argument.
namespace trainyard::models {

constexpr const char* kWeightsFile = "model.safetensors";

// `weights` is a whole flat buffer, on any device. The end-of-text id also starts a text.
void write_model_folder(const std::filesystem::path& folder, const LanguageModel& model,
                        const at::Tensor& weights, std::int32_t end_of_text);

ModelSpec read_model_spec(const std::filesystem::path& folder);
// Into an allocated model of the folder's shape.
void read_weights(const std::filesystem::path& folder, LanguageModel& model);
std::unique_ptr<LanguageModel> load_for_inference(const std::filesystem::path& folder,
                                                  const Placement& placement);

}  // namespace trainyard::models
