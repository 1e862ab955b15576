#include "pipeline/model_source/hub_download.h"

#include <spdlog/spdlog.h>

#include <map>

#include "data/hub/repository.h"
#include "data/tokenizer/tokenizer.h"
#include "models/formats/adapter_config.h"
#include "pipeline/run/console.h"

namespace trainyard {
namespace {

void fetch_weights(hub::Repository& repository) {
  const bool found = repository.fetch(models::kWeightsFile) ||
                     repository.fetch(models::kWeightsIndexFile) ||
                     (repository.fetch(models::kAdapterConfigFile) &&
                      repository.fetch(models::kAdapterWeightsFile));
  if (!found && repository.is_offline())
    throw std::invalid_argument("its weights are not in the cache, and the hub is out of reach");
  for (const std::string& file : models::weight_files(repository.folder())) {
    if (!repository.fetch(file)) throw std::invalid_argument("cannot get its " + file);
  }
}

std::filesystem::path fetch(const std::string& name, ModelParts parts) {
  constexpr std::int64_t kBytesWorthABar = 1 << 22;
  std::optional<ProgressBar> bar;
  std::string on_bar;
  hub::Repository repository(
      name, [&](const std::string& file, std::int64_t done, std::int64_t total) {
        if (total < kBytesWorthABar) return;
        if (std::exchange(on_bar, file) != file) {
          spdlog::info("downloading {} of {}: {}B", file, name,
                       short_count(static_cast<double>(total)));
          bar.emplace("download", static_cast<double>(done), static_cast<double>(total));
        }
        bar->update(static_cast<double>(done), short_count(static_cast<double>(done)) + "B");
      });
  // What is not supported shows before the long download.
  const bool is_whole = repository.fetch(models::kConfigFile);
  if (is_whole && parts == ModelParts::kAll) models::read_model_spec(repository.folder());
  if (!is_whole) repository.fetch(models::kAdapterConfigFile);
  for (const char* file : {data::kTokenizerJsonFile, "tokenizer_config.json",
                           "special_tokens_map.json", "added_tokens.json", "generation_config.json",
                           "chat_template.jinja", data::kSentencePieceFile}) {
    repository.fetch(file);
  }
  if (is_whole) data::Tokenizer::load(repository.folder());
  if (parts == ModelParts::kAll) fetch_weights(repository);
  if (models::is_adapter_folder(repository.folder())) repository.fetch(models::kAdapterBaseFile);
  repository.remember();
  return repository.folder();
}

}  // namespace

std::filesystem::path download_model(const std::string& name, ModelParts parts) {
  static std::map<std::pair<std::string, ModelParts>, std::filesystem::path> known;
  std::filesystem::path& folder = known[{name, parts}];
  try {
    if (folder.empty()) folder = fetch(name, parts);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(
        fmt::format("{}: does not exist as a path; as a hub name, {}", name, error.what()));
  } catch (const hub::NetworkFailure& failure) {
    throw std::runtime_error(fmt::format(
        "{}: cannot be downloaded: {}. Check the network and HF_ENDPOINT; the same command goes "
        "on from what has arrived",
        name, failure.what()));
  }
  return folder;
}

}  // namespace trainyard
