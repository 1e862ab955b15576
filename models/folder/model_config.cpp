#include "models/folder/model_config.h"

#include <fmt/format.h>

#include <set>

#include "models/folder/config_fields.h"
#include "models/registry.h"

namespace trainyard::models {

ModelSpec read_model_spec(const std::filesystem::path& folder) {
  constexpr std::int64_t kMostLayers = 4096;
  const ConfigFields config(folder / kConfigFile);
  const Architecture* architecture = find_architecture(config.text("model_type"));
  if (architecture == nullptr) {
    config.refuse(fmt::format("the model type \"{}\" is not one of {}", config.text("model_type"),
                              fmt::join(architecture_names(), ", ")));
  }
  if (config.has("quantization_config"))
    config.refuse("quantization_config is not supported; use the model that it was made from");
  ModelSpec spec = architecture->read_config(config);
  spec.vocabulary = config.size("vocab_size");
  spec.tie_embeddings = config.flag("tie_word_embeddings", architecture->ties_embeddings);
  if (spec.layers > kMostLayers) config.refuse(fmt::format("has over {} layers", kMostLayers));
  if (const auto problem = find_shape_problem(spec)) config.refuse(problem->message);
  return spec;
}

std::vector<std::string> weight_files(const std::filesystem::path& folder) {
  if (std::filesystem::exists(folder / kWeightsFile)) return {kWeightsFile};
  if (!std::filesystem::exists(folder / kWeightsIndexFile)) {
    throw std::invalid_argument(fmt::format(
        "{}: has no {} or {}. Pickle files such as pytorch_model.bin are never loaded, as they can "
        "run code; save_pretrained of transformers converts them",
        folder.string(), kWeightsFile, kWeightsIndexFile));
  }
  const ConfigFields index(folder / kWeightsIndexFile);
  std::set<std::string> files;
  for (const std::string& file : index.texts_in("weight_map")) {
    if (file.find_first_of(std::string("/\\\0", 3)) != std::string::npos ||
        !file.ends_with(".safetensors")) {
      index.refuse(fmt::format("names {}, but may only name .safetensors files in its own folder",
                               nlohmann::json(file).dump()));
    }
    files.insert(file);
  }
  return {files.begin(), files.end()};
}

}  // namespace trainyard::models
