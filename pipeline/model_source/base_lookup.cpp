#include "pipeline/model_source/base_lookup.h"

#include <spdlog/spdlog.h>

#include "data/hub/repository.h"
#include "data/text/log_once.h"
#include "pipeline/config/sources.h"
#include "pipeline/model_source/fingerprints.h"
#include "pipeline/model_source/model_lookup.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

constexpr int kMostAdapters = 32;  // on top of each other; more must be a circle

// peft stores a path as its user gave it, so a relative one may start from several places.
fs::path start_of(const std::string& name, const fs::path& adapter) {
  for (const fs::path& start : {adapter, fs::current_path(), adapter.parent_path()})
    if (fs::exists(start / name)) return start;
  return fs::current_path();
}

std::vector<fs::path> places_of(const models::AdapterBase& base, const fs::path& adapter) {
  std::vector<fs::path> places;
  if (fs::exists(base.folder)) places.push_back(base.folder);
  if (base.name.empty()) return places;
  const fs::path named = resolve_model(start_of(base.name, adapter), base.name);
  const bool has_revision = named.is_relative() && !base.revision.empty();
  places.push_back(has_revision ? fs::path(named.string() + "@" + base.revision) : named);
  return places;
}

// Calls `open` for each place in turn, until it does not refuse.
template <class Open>
auto first_that_opens(const std::vector<fs::path>& places, const fs::path& adapter,
                      const Open& open) {
  std::optional<std::string> first_problem;
  for (const fs::path& place : places) {
    try {
      return open(place);
    } catch (const std::invalid_argument& error) {
      if (!first_problem) first_problem = error.what();
    }
  }
  throw MissingBase(fmt::format(
      "{} is an adapter and needs its base, but {}. If that model lies elsewhere, name it as "
      "base_model_name_or_path in the adapter's {}",
      shown(adapter), first_problem.value_or("names none"), models::kAdapterConfigFile));
}

void check_unchanged(const models::ModelFiles& files, const models::AdapterBase& base,
                     const fs::path& adapter) {
  if (base.weights.empty()) {
    inform_once(fmt::format("taking {} as the base of {}", shown(files.top()), shown(adapter)));
    return;
  }
  if (weights_fingerprint(files) != base.weights) {
    throw std::invalid_argument(
        fmt::format("the weights of {} have changed since it was trained. Restore them, from an "
                    ".old-N folder if their run was restarted, "
                    "or delete the adapter's {} to use it on the new ones",
                    shown(files.top()), models::kAdapterBaseFile));
  }
  if (config_fingerprint(files) != base.config) {
    warn_once(shown(files.base / models::kConfigFile) +
              " has changed since an adapter was trained on it");
  }
}

// Whether the weights have that adapter merged already cannot be told.
void warn_of_unused_adapter(const fs::path& folder) {
  if (!fs::exists(folder / models::kAdapterConfigFile)) return;
  warn_once(shown(folder) +
            " holds a whole model, so the adapter beside it is not applied; to apply it, move "
            "the adapter_* files to a folder of their own");
}

models::ModelFiles files_beneath(const fs::path& folder, const fs::path& also_try, int depth) {
  if (!models::is_adapter_folder(folder)) {
    warn_of_unused_adapter(folder);
    return {folder};
  }
  if (depth == kMostAdapters) throw std::invalid_argument("the adapters name each other");
  const models::AdapterBase base = models::AdapterConfig::read(folder).base;
  std::vector<fs::path> places = places_of(base, folder);
  if (!also_try.empty()) places.push_back(also_try);
  models::ModelFiles files = first_that_opens(places, folder, [&](const fs::path& place) {
    const fs::path found = find_model(place).path();
    if (fs::equivalent(found, folder)) throw std::invalid_argument("it names itself");
    models::ModelFiles beneath = files_beneath(found, {}, depth + 1);
    check_unchanged(beneath, base, folder);
    return beneath;
  });
  files.adapters.push_back(folder);
  return files;
}

}  // namespace

models::ModelFiles find_files(const fs::path& folder, const fs::path& also_try) {
  return files_beneath(folder, also_try, 0);
}

std::vector<fs::path> places_of_base(const fs::path& adapter) {
  return places_of(models::AdapterBase::read(adapter), adapter);
}

data::Tokenizer load_tokenizer(const models::ModelFiles& files) {
  if (files.adapters.empty() || data::Tokenizer::lies_in(files.top()))
    return data::Tokenizer::load(files.top(), files.base);
  return load_tokenizer(files.without_top());
}

data::Tokenizer find_tokenizer(const fs::path& folder) {
  return data::Tokenizer::lies_in(folder) ? data::Tokenizer::load(folder)
                                          : load_tokenizer(find_files(folder));
}

models::AdapterBase describe_base(const models::ModelFiles& files, bool nf4) {
  const fs::path& folder = files.top();
  const std::string on_hub = hub::name_of_snapshot(folder);
  return {.name = on_hub.empty() ? folder.string() : on_hub,
          .revision = on_hub.empty() ? "" : folder.filename(),
          .folder = folder,
          .weights = weights_fingerprint(files),
          .config = config_fingerprint(files),
          .nf4 = nf4};
}

}  // namespace trainyard
