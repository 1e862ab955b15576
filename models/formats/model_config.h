#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "models/layers/model_spec.h"

// What can be known of a Hugging Face folder without loading it. Whatever is wrong with a user's
// folder throws std::invalid_argument.
namespace trainyard::models {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kWeightsIndexFile = "model.safetensors.index.json";

// Its context is all the positions that the model has.
ModelSpec read_model_spec(const std::filesystem::path& folder);

// The one file, or those that the index names. Each lies in the folder itself.
std::vector<std::string> weight_files(const std::filesystem::path& folder);

// That the files hold exactly the tensors which config.json implies. In model_folder.cpp.
void check_weights(const std::filesystem::path& folder);

}  // namespace trainyard::models
