#include "pipeline/stages/export.h"

#include <spdlog/spdlog.h>

#include "data/storage/checksums.h"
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

bool is_weights(const std::string& name) { return name.ends_with(".safetensors"); }

// By name: the size of the weights, and the hash of what a user may edit.
Json contents_of(const fs::path& folder) {
  Json contents = Json::object();
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    contents[name] = !entry.is_regular_file() ? Json()
                     : is_weights(name)       ? Json(entry.file_size())
                                              : Json(data::hash_file(entry.path()));
  }
  contents.erase(kExportFile);
  return contents;
}

}  // namespace

Export::Export(const fs::path& model, const fs::path& out, std::optional<models::Storage> type)
    : held_(find_model(model)),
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
  check_place();
  if (fs::exists(out_) && !(fs::is_directory(out_) && fs::is_empty(out_))) examine_out();
}

void Export::refuse(const std::string& problem) const {
  throw std::invalid_argument(fmt::format("{}: {}; choose another --out", shown(out_), problem));
}

void Export::check_place() const {
  if (fs::is_symlink(out_)) refuse("is a link that leads nowhere");
  if (out_ == fs::current_path()) refuse("is the working directory, which an export would replace");
  fs::path parent = out_.parent_path();
  while (!fs::exists(parent)) parent = parent.parent_path();
  if (!fs::is_directory(parent)) refuse(shown(parent) + " is a file");
}

void Export::examine_out() {
  if (fs::equivalent(out_, files_.base)) refuse("is what this export reads");
  if (!fs::exists(out_ / kExportFile)) refuse("holds something other than an export");
  Json record = data::read_stored_json(out_ / kExportFile, kExportFormat);
  const Json written = record["files"];
  const Json now = contents_of(out_);
  replaces_ = record.value("model", "");
  is_up_to_date_ = record["source"] == source_;
  for (const auto& [name, content] : written.items())
    is_up_to_date_ &= now.contains(name) && (!is_weights(name) || now[name] == content);
  if (is_up_to_date_) return data::verify_folder(out_);
  for (const auto& [name, content] : now.items()) {
    if (!written.contains(name))
      refuse(fmt::format("holds {}, which a new export would delete", name));
    if (!is_weights(name) && written[name] != content)
      refuse(fmt::format("its {} was edited, which a new export would undo", name));
  }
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
  if (!replaces_.empty()) spdlog::info("export: replacing the earlier export of {}", replaces_);
  if (!files_.adapters.empty()) {
    spdlog::info("export: merging the adapter into {}{}", shown(files_.base),
                 stored_.merges_into_nf4 ? ", as it was quantized for training. Quantizing the "
                                           "result to NF4 again would round the update away"
                                         : "");
  }
  const data::Conventions& conventions = tokenizer_.conventions();
  fs::create_directories(fs::absolute(out_).parent_path());
  data::StagedFolder staged(out_);
  models::write_merged_folder(staged.path(), files_, {conventions.begin, conventions.stops}, type_);
  tokenizer_.save(staged.path());
  data::write_checksums(staged.path(), data::is_weights_or_tokenizer);
  data::write_stored_json(
      staged.path() / kExportFile, kExportFormat,
      {{"model", shown(held_.path())}, {"source", source_}, {"files", contents_of(staged.path())}});
  staged.commit();
}

}  // namespace trainyard
