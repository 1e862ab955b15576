#include "pipeline/stages/export.h"

#include <spdlog/spdlog.h>

#include "data/storage/content_hash.h"
#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "models/formats/model_folder.h"
#include "pipeline/model_source/fingerprints.h"
#include "pipeline/model_source/loaded_model.h"
#include "pipeline/model_source/model_lookup.h"
#include "pipeline/model_source/pretrained.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExportFile = "export.json";
constexpr data::StoredFormat kExportFormat{"trainyard-export", 1};

// By name. A folder counts as an empty file.
Json sizes_in(const fs::path& folder) {
  Json sizes = Json::object();
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    sizes[entry.path().filename()] = entry.is_regular_file() ? entry.file_size() : 0;
  sizes.erase(kExportFile);
  return sizes;
}

}  // namespace

Export::Export(const fs::path& model, const fs::path& out, std::optional<models::Storage> type)
    : held_(find_whole_model(model)),
      files_(find_files(held_.path())),
      tokenizer_(load_tokenizer(files_)),
      stored_(inspect_with_tokenizer(files_, tokenizer_)),
      out_(fs::weakly_canonical(out)),
      type_(type.value_or(stored_.merged.stored_type)) {
  const data::Conventions& conventions = tokenizer_.conventions();
  source_ = {{"model", model_fingerprint(files_, tokenizer_)},
             {"settings", data::hash_text(conventions.chat_template + conventions.other_settings +
                                          conventions.other_generation_settings)},
             {"dtype", models::name_of(type_)}};
  if (fs::exists(out_) && !(fs::is_directory(out_) && fs::is_empty(out_))) examine_out();
}

void Export::examine_out() {
  const auto refuse = [&](const std::string& problem) {
    throw std::invalid_argument(fmt::format("{}: {}; choose another --out", shown(out_), problem));
  };
  if (fs::equivalent(out_, files_.base)) refuse("is what this export reads");
  if (!fs::exists(out_ / kExportFile)) refuse("holds something other than an export");
  Json record = data::read_stored_json(out_ / kExportFile, kExportFormat);
  Json ours = Json::object();
  std::string added;  // by the user, such as a model card
  const Json now = sizes_in(out_);
  for (const auto& [name, size] : now.items()) {
    if (record["files"].contains(name)) {
      ours[name] = size;
    } else {
      added = name;
    }
  }
  is_up_to_date_ = record["source"] == source_ && record["files"] == ours;
  if (!is_up_to_date_ && !added.empty())
    refuse(fmt::format("holds {}, which a new export would delete", added));
}

Json Export::describe() const {
  return {{"model", held_.path()},
          {"base", files_.adapters.empty() ? Json() : Json(files_.base)},
          {"out", out_},
          {"format", "hf"},
          {"dtype", models::name_of(type_)},
          {"parameters", parameter_count(stored_.merged)},
          {"up_to_date", is_up_to_date_}};
}

void Export::run() const {
  if (is_up_to_date_) {
    spdlog::info("export: skipped, as {} is up to date", shown(out_));
    return;
  }
  if (!files_.adapters.empty()) {
    spdlog::info("export: merging the adapter into {}{}", shown(files_.base),
                 stored_.wants_nf4 ? ", as it was quantized for training" : "");
  }
  const data::Conventions& conventions = tokenizer_.conventions();
  data::StagedFolder staged(out_);
  models::write_merged_folder(staged.path(), files_, {conventions.begin, conventions.stops}, type_);
  tokenizer_.save(staged.path());
  data::write_stored_json(staged.path() / kExportFile, kExportFormat,
                          {{"source", source_}, {"files", sizes_in(staged.path())}});
  staged.commit();
}

}  // namespace trainyard
