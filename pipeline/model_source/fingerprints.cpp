#include "pipeline/model_source/fingerprints.h"

#include <fmt/format.h>

#include <future>
#include <map>

#include "data/storage/content_hash.h"
#include "models/formats/adapter_config.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

// The hashes of the folder's weight files, joined. They are read side by side.
std::string hash_weights_in(const fs::path& folder) {
  using Version = std::tuple<fs::path, std::uintmax_t, fs::file_time_type>;
  static std::map<Version, std::shared_future<std::string>> known;
  std::vector<std::shared_future<std::string>> hashes;
  for (const std::string& name : models::weight_files(folder)) {
    const fs::path file = folder / name;
    std::error_code missing;  // which reading it reports
    std::shared_future<std::string>& hash =
        known[{file, fs::file_size(file, missing), fs::last_write_time(file, missing)}];
    if (!hash.valid()) hash = std::async(std::launch::async, data::hash_file, file);
    hashes.push_back(hash);
  }
  std::string joined;
  for (const auto& hash : hashes) joined += hash.get();
  return joined;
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
