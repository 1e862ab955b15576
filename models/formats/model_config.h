#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "models/layers/model_spec.h"

// What can be known of a model's folders without loading them. Whatever is wrong with a user's
// folder throws std::invalid_argument.
namespace trainyard::models {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kWeightsIndexFile = "model.safetensors.index.json";

constexpr const char* kAdapterConfigFile = "adapter_config.json";
constexpr const char* kAdapterWeightsFile = "adapter_model.safetensors";

// A Hugging Face folder, and PEFT folders that were each trained on all that comes before it.
struct ModelFiles {
  std::filesystem::path base;
  std::vector<std::filesystem::path> adapters;

  // The folder that stands for the whole.
  [[nodiscard]] const std::filesystem::path& top() const {
    return adapters.empty() ? base : adapters.back();
  }
  [[nodiscard]] ModelFiles without_top() const {
    return {base, {adapters.begin(), adapters.end() - 1}};
  }
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelFiles, base, adapters)

// A folder that has whole weights too counts as those.
bool is_adapter_folder(const std::filesystem::path& folder);
bool is_model_folder(const std::filesystem::path& folder);  // of either kind

// From config.json alone. Its context is all the positions that the model has.
ModelSpec read_model_spec(const std::filesystem::path& folder);

// The one file, or those that the index names. Each lies in the folder itself.
std::vector<std::string> weight_files(const std::filesystem::path& folder);

// From "fp32", "bf16" or "fp16", and back.
Storage type_named(const std::string& name);
std::string name_of(Storage type);

// A model as its files hold it, with every matrix frozen in the type that it has there.
struct StoredModel {
  ModelSpec merged;        // with all adapters merged
  ModelSpec apart;         // with the last one, if there is any, as its `lora`
  bool wants_nf4 = false;  // that adapter was trained on the quantized matrices
  // Some adapter is merged into NF4 values. Quantizing the sum would round most of it away.
  bool merges_into_nf4 = false;

  [[nodiscard]] ModelSpec for_inference() const;
  // Whether a model of this spec keeps the last adapter as its own, in place of merging it.
  [[nodiscard]] bool continues_in(const ModelSpec& spec) const {
    return apart.lora && spec.lora && apart.lora->has_shape_of(*spec.lora);
  }
};

// Checks that the files hold exactly the tensors which the configs imply. In model_weights.cpp.
StoredModel inspect_model(const ModelFiles& files);

}  // namespace trainyard::models
