#include "pipeline/inventory/needs.h"

#include <fmt/format.h>

#include "data/remote/downloads.h"
#include "data/storage/content_hash.h"
#include "data/tokenizer/codec.h"
#include "models/formats/model_config.h"
#include "pipeline/checkpoint/folders.h"
#include "pipeline/config/sources.h"
#include "pipeline/model_source/base_lookup.h"
#include "pipeline/nightly/history.h"
#include "pipeline/nightly/nightly_folder.h"
#include "pipeline/run/evaluation_folder.h"

namespace trainyard::inventory {
namespace {

namespace fs = std::filesystem;

// Where --restart has moved a model that lay at this path.
std::vector<fs::path> places_before_restarts(const fs::path& model) {
  std::vector<fs::path> places;
  fs::path run = model;
  for (int up = 0; up <= 2 && model.is_absolute(); ++up, run = run.parent_path()) {
    for (const fs::path& other : folders_in(run.parent_path())) {
      if (other.string().starts_with(run.string() + ".old-"))
        places.push_back(other / model.lexically_relative(run));
    }
  }
  return places;
}

bool has_its_base(const fs::path& adapter) {
  try {
    return !find_files(adapter).base.empty();
  } catch (const std::invalid_argument&) {
    return false;
  }
}

}  // namespace

Needs::Needs(const std::vector<Item>& items) {
  for (const Item& item : items) {
    try {
      if (item.kind == Kind::kRun) add_run(item.path);
      if (item.kind == Kind::kAdapter) add_adapter(item.path, item.path);
      if (item.kind == Kind::kNightly) add_nightly(item.path);
      if (item.kind == Kind::kLink) add(item.path, item.path, "is a link to it");
      if (item.kind == Kind::kEvaluation)
        cached_.insert(read_evaluation_manifest(item.path).value("token_hash", ""));
    } catch (const std::invalid_argument& damage) {
      throw std::invalid_argument(fmt::format(
          "{}. Nothing can be deleted without knowing what {} needs; repair it or move it away",
          damage.what(), shown(item.path)));
    }
  }
}

void Needs::add(const fs::path& needed, const fs::path& user, const char* why) {
  if (needed.is_absolute() && fs::exists(needed))
    reasons_.try_emplace(fs::canonical(needed), shown(user) + " " + why);
}

// Also for a finished run, since a sweep reads its trials' source again to know their ids.
void Needs::add_run(const fs::path& folder) {
  const RunFolder run(folder);
  const Manifest manifest = run.read_manifest().value();
  for (const Json& hash : manifest.token_hashes) cached_.insert(hash);
  for (const remote::Versions versions : manifest.sources) {
    for (const remote::Version& version : versions)
      cached_.insert(remote::Downloads::id_of(version));
  }
  if (const fs::path file = run.tokenizer() / data::kTokenizerJsonFile; fs::exists(file))
    cached_.insert(data::hash_file(file));
  for (const std::string* source : {&manifest.from, &manifest.pretrained}) {
    if (!source->starts_with('/')) continue;
    for (const fs::path& place : {fs::path(*source), run.moved_along(*source, manifest)}) {
      add(place, folder, "starts from it");
      if (source == &manifest.from)
        add(CheckpointFolders(RunFolder(place).checkpoints()).newest().value_or(""), folder,
            "starts from it");
    }
  }
  add_adapter(run.model(), folder);
  add_adapter(CheckpointFolders(run.checkpoints()).newest().value_or(run.best()), folder);
}

void Needs::add_adapter(const fs::path& folder, const fs::path& owner) {
  if (!fs::exists(folder / models::kAdapterConfigFile)) return;
  for (const fs::path& base : places_of_base(folder)) {
    add(base, owner, "is an adapter on it");
    const std::vector<fs::path> earlier = places_before_restarts(base);
    if (earlier.empty() || has_its_base(folder)) continue;
    for (const fs::path& place : earlier) add(place, owner, "is an adapter whose base it may hold");
  }
}

void Needs::add_nightly(const fs::path& folder) {
  const nightly::History history(nightly::NightlyFolder(folder).history());
  for (const nightly::Record& record : history.latest()) {
    // It is relative to where the nightly was started, which is not recorded.
    for (fs::path start = folder; !record.source.empty() && start.has_relative_path();
         start = start.parent_path())
      add(start / record.source, folder, "scores it");
  }
}

std::string Needs::reason_for(const fs::path& folder) const {
  const fs::path real = fs::weakly_canonical(folder);
  const auto next = reasons_.lower_bound(real);
  return next != reasons_.end() && *next->first.lexically_relative(real).begin() != ".."
             ? next->second
             : "";
}

}  // namespace trainyard::inventory
