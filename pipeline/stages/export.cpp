#include "pipeline/stages/export.h"

#include <spdlog/spdlog.h>

#include "data/storage/checksums.h"
#include "data/storage/content_hash.h"
#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "models/formats/gguf/description.h"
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

// By name: the size of the weights, and the hash of what a user may edit.
Json contents_of(const fs::path& folder) {
  Json contents = Json::object();
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    contents[name] = !entry.is_regular_file() ? Json()
                     : data::is_weights(name) ? Json(entry.file_size())
                                              : Json(data::hash_file(entry.path()));
  }
  contents.erase(kExportFile);
  return contents;
}

std::shared_ptr<const models::gguf::Description> describe_as_gguf(const models::ModelSpec& spec,
                                                                  const data::Tokenizer& tokenizer,
                                                                  const fs::path& model) {
  const auto description = std::make_shared<models::gguf::Description>();
  try {
    describe_architecture(spec, *description);
    describe_tokenizer(tokenizer, spec.vocabulary, *description);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(shown(model) + ": " + error.what());
  }
  for (const std::string& caveat : description->caveats) spdlog::warn("{}", caveat);
  return description;
}

}  // namespace

Export::Export(const fs::path& model, const fs::path& out, std::string format,
               const std::optional<std::string>& type)
    : held_(find_model(model)),
      files_(find_files(held_.path())),
      tokenizer_(load_tokenizer(files_)),
      stored_(inspect_with_tokenizer(files_, tokenizer_)),
      out_(fs::weakly_canonical(out)),
      format_(std::move(format)),
      type_(type.value_or(models::name_of(stored_.merged.stored_type))) {
  const data::Conventions& conventions = tokenizer_.conventions();
  source_ = {{"model", model_fingerprint(files_, tokenizer_)},
             {"settings", data::hash_text(conventions.chat_template + conventions.other_settings +
                                          conventions.other_generation_settings)},
             {"dtype", type_}};
  check_place();
  if (format_ == "gguf") {
    gguf_ = describe_as_gguf(stored_.merged, tokenizer_, held_.path());
    if (fs::exists(out_)) examine_file();
  } else if (fs::exists(out_) && !(fs::is_directory(out_) && fs::is_empty(out_))) {
    examine_folder();
  }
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

void Export::examine_file() {
  if (!fs::is_regular_file(out_)) refuse("is a folder, and GGUF is one file, such as model.gguf");
  const std::optional<std::string> source = models::gguf::source_of_intact(out_);
  if (!source) refuse("is no export of ours, or has been changed or damaged since");
  is_up_to_date_ = *source == data::hash_text(source_.dump());
  replaces_ = "another model or type";
}

void Export::examine_folder() {
  if (fs::equivalent(out_, files_.base)) refuse("is what this export reads");
  if (!fs::exists(out_ / kExportFile)) refuse("holds something other than an export");
  Json record = data::read_stored_json(out_ / kExportFile, kExportFormat);
  const Json written = record["files"];
  const Json now = contents_of(out_);
  replaces_ = record.value("model", "");
  is_up_to_date_ = record["source"] == source_;
  for (const auto& [name, content] : written.items())
    is_up_to_date_ &= now.contains(name) && (!data::is_weights(name) || now[name] == content);
  if (is_up_to_date_) return data::verify_folder(out_);
  for (const auto& [name, content] : now.items()) {
    if (!written.contains(name))
      refuse(fmt::format("holds {}, which a new export would delete", name));
    if (!data::is_weights(name) && written[name] != content)
      refuse(fmt::format("its {} was edited, which a new export would undo", name));
  }
}

Json Export::describe() const {
  return {{"model", held_.path()},
          {"base", files_.adapters.empty() ? Json() : Json(files_.base)},
          {"out", out_},
          {"format", format_},
          {"dtype", type_},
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
  fs::create_directories(out_.parent_path());
  data::remove_leftovers(out_.parent_path(), out_.filename().string() + ".");
  if (!gguf_) return write_folder();
  data::fill_atomically(out_, [&](const fs::path& file) {
    write_model(file, files_, *gguf_, models::gguf::type_named(type_),
                data::hash_text(source_.dump()));
  });
}

void Export::write_folder() const {
  const data::Conventions& conventions = tokenizer_.conventions();
  data::StagedFolder staged(out_);
  models::write_merged_folder(staged.path(), files_, {conventions.begin, conventions.stops},
                              models::type_named(type_));
  tokenizer_.save(staged.path());
  data::write_checksums(staged.path(), data::is_weights_or_tokenizer);
  data::write_stored_json(
      staged.path() / kExportFile, kExportFormat,
      {{"model", shown(held_.path())}, {"source", source_}, {"files", contents_of(staged.path())}});
  staged.commit();
}

}  // namespace trainyard
