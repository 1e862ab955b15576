#include "models/formats/model_config.h"

#include <fmt/format.h>

#include <set>

#include "models/families/specs.h"

namespace trainyard::models {

ModelSpec read_model_spec(const std::filesystem::path& folder) {
  return read_spec(ConfigFields(folder / kConfigFile));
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
