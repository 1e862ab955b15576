#include "pipeline/model_source/fingerprints.h"

#include <fmt/format.h>

#include "data/storage/content_hash.h"
#include "models/formats/adapter_config.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

std::string hash_weights_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const std::string& name : models::weight_files(folder)) files.push_back(folder / name);
  return fmt::to_string(fmt::join(data::hash_files(files), ""));
}

// An adapter's config names its base by a path, which is no part of the model.
std::string hash_all_weights(const models::ModelFiles& files) {
  std::string joined = hash_weights_in(files.base);
  for (const fs::path& folder : files.adapters) {
    const models::AdapterConfig config = models::AdapterConfig::read(folder);
    joined += hash_weights_in(folder) +
              fmt::format(" {} {} {} ", config.lora.alpha, config.keeps_tying, config.base.nf4);
  }
  return joined;
}

}  // namespace

std::string weights_fingerprint(const models::ModelFiles& files) {
  return data::hash_text(hash_all_weights(files));
}

std::string config_fingerprint(const models::ModelFiles& files) {
  return data::hash_file(files.base / models::kConfigFile);
}

std::string model_fingerprint(const models::ModelFiles& files, const data::Tokenizer& tokenizer) {
  return data::hash_text(tokenizer.fingerprint() + config_fingerprint(files) +
                         hash_all_weights(files));
}

}  // namespace trainyard
