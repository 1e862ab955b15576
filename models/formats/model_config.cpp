#include "models/formats/model_config.h"

#include <fmt/format.h>

#include <array>
#include <set>

#include "models/families/specs.h"
#include "models/layers/freezing.h"

namespace trainyard::models {

namespace {

constexpr std::array kTypeSettings{"fp32", "bf16", "fp16"};  // in the order of Storage

}  // namespace

Storage type_named(const std::string& name) {
  return static_cast<Storage>(std::ranges::find(kTypeSettings, name) - kTypeSettings.begin());
}

std::string name_of(Storage type) { return kTypeSettings.at(static_cast<std::size_t>(type)); }

ModelSpec StoredModel::for_inference() const {
  ModelSpec spec = apart;
  if (wants_nf4) quantize_blocks(spec);
  return spec;
}

bool is_adapter_folder(const std::filesystem::path& folder) {
  const auto has = [&](const char* name) { return std::filesystem::exists(folder / name); };
  return has(kAdapterConfigFile) && !has(kWeightsFile) && !has(kWeightsIndexFile);
}

bool is_model_folder(const std::filesystem::path& folder) {
  return std::filesystem::exists(folder / kConfigFile) || is_adapter_folder(folder);
}

ModelSpec read_model_spec(const std::filesystem::path& folder) {
  return read_spec(ConfigFields(folder / kConfigFile));
}

std::vector<std::string> weight_files(const std::filesystem::path& folder) {
  if (is_adapter_folder(folder)) {
    if (std::filesystem::exists(folder / kAdapterWeightsFile)) return {kAdapterWeightsFile};
    throw std::invalid_argument(fmt::format(
        "{}: has no {}. Pickle files such as adapter_model.bin are never loaded, as they can run "
        "code; save_pretrained of peft converts them",
        folder.string(), kAdapterWeightsFile));
  }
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
