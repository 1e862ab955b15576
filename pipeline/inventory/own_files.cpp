#include "pipeline/inventory/own_files.h"

#include "data/text/regex.h"
#include "models/formats/model_config.h"

namespace trainyard::inventory {

namespace fs = std::filesystem;

bool is_part_of_run(const std::string& name) {
  static const data::Regex own(
      R"(checkpoints|step-\d+(\.damaged)?|best|model|tokenizer|tensorboard|items)");
  return own.matches(name);
}

// A name that is missing here only keeps its folder from being cleaned.
std::optional<fs::path> foreign_file_in(const fs::path& folder) {
  static const data::Regex own(
      R"((manifest|summary|checkpoint|checksums|index|config|generation_config|tokenizer|tokenizer_config|adapter_config|adapter_base)\.json)"
      R"(|model\.safetensors\.index\.json|dpo_reference\.json)"
      R"(|(model|adapter_model|optimizer)(-\d+-of-\d+)?\.safetensors|tokenizer\.model|shard-\d+\.h5)"
      R"(|config\.toml|metrics\.jsonl|metrics\.txt|report\.html|train\.log|\.lock|events\.out\.tfevents\..*)");
  if (!fs::is_directory(folder)) return std::nullopt;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    const fs::path& path = entry.path();
    const bool is_item_file =
        path.parent_path().filename() == "items" && path.extension() == ".jsonl";
    const std::string name = path.filename();
    if (entry.is_symlink() ||
        !(entry.is_directory() ? is_part_of_run(name) : is_item_file || own.matches(name)))
      return path;
  }
  return std::nullopt;
}

bool holds_weights(const fs::path& folder) {
  return fs::exists(folder / models::kWeightsFile) ||
         fs::exists(folder / models::kAdapterWeightsFile);
}

}  // namespace trainyard::inventory
