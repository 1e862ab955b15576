#pragma once

#include <memory>

#include "models/formats/model_config.h"
#include "models/layers/language_model.h"

// A model on disk is a Hugging Face folder: config.json and safetensors files. Whatever is wrong
// with a user's folder throws std::invalid_argument.
namespace trainyard::models {

struct SpecialIds {
  std::int32_t begin;
  std::vector<std::int32_t> ends;
};

// `weights` is a whole flat buffer, on any device.
void write_model_folder(const std::filesystem::path& folder, const LanguageModel& model,
                        const at::Tensor& weights, const SpecialIds& special);

// Into a model of the folder's shape.
void read_weights(const std::filesystem::path& folder, LanguageModel& model);
std::unique_ptr<LanguageModel> load_for_inference(const std::filesystem::path& folder,
                                                  const Placement& placement);

}  // namespace trainyard::models
