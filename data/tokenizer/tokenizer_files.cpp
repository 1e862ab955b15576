// Tokenizer::load and Tokenizer::save: the files of a Hugging Face folder.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "data/storage/checksums.h"
#include "data/storage/content_hash.h"
#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "data/text/json_text.h"
#include "data/tokenizer/json/json_codec.h"
#include "data/tokenizer/sentencepiece_codec.h"
#include "data/tokenizer/tokenizer.h"
#include "data/tokenizer/tokenizer_options.h"

namespace trainyard::data {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr const char* kSettingsFile = "tokenizer_config.json";
constexpr const char* kGenerationFile = "generation_config.json";
constexpr const char* kAddedTokensFile = "added_tokens.json";
// Holds the hash of a tokenizer.json that was made from the tokenizer.model beside it.
constexpr const char* kExportField = "sentencepiece_export";

// Calls `parse` with the file's bytes, and puts the file's name before what it refuses.
template <class Parse>
auto parsed(const fs::path& file, Parse parse) {
  constexpr std::uintmax_t kMostBytes = 128U << 20U;
  if (fs::is_regular_file(file) && fs::file_size(file) > kMostBytes)
    throw std::invalid_argument(file.string() + ": is over 128 MiB, so it is no tokenizer's");
  std::string content = read_file(file);
  refuse_lfs_pointer(file, content);
  try {
    return parse(std::move(content));
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(file.string() + ": " + error.what());
  }
}

// Without what would make transformers build another tokenizer than tokenizer.json describes.
Json passed_on(Json settings) {
  for (const char* key :
       {"add_bos_token", "add_eos_token", "add_prefix_space", "added_tokens_decoder", "auto_map",
        "backend", "chat_template", "from_slow", "is_local", "legacy", "local_files_only",
        "merges_file", "name_or_path", "pad_token", "sp_model_kwargs", "special_tokens_map_file",
        "tokenizer_file", "vocab_file", kExportField})
    settings.erase(key);
  return settings;
}

Json object_in(const std::string& text) {
  return text.empty() ? Json::object() : Json::parse(text);
}

// The files around a tokenizer. Each may be absent, and with an empty `folder` all are.
class Surroundings {
 public:
  Surroundings(fs::path folder, fs::path base)
      : folder_(std::move(folder)), base_(std::move(base)), settings_(read(kSettingsFile)) {
    // It wins in old folders, which do not list their added tokens.
    const Json special_tokens = read("special_tokens_map.json");
    for (const auto& [role, name] : special_tokens.items()) {
      if (!role.ends_with("_token")) continue;
      if (!settings_.contains("added_tokens_decoder") || !settings_.contains(role))
        settings_[role] = name.is_object() ? name.value("content", Json()) : name;
    }
  }

  [[nodiscard]] const Json& settings() const { return settings_; }
  [[nodiscard]] bool has_settings() const { return has(kSettingsFile); }
  [[nodiscard]] Json model_type() const { return read("config.json").value("model_type", Json()); }
  [[nodiscard]] Json listed_tokens() const {
    return settings_.value("added_tokens_decoder", Json());
  }

  // Refuses what transformers would apply on top of the tokenizer's own file.
  void check_adds_nothing(const Codec& codec) const {
    for (const char* option : {"add_eos_token", "split_special_tokens"}) {
      if (settings_.value(option, Json()) == true)
        refuse(kSettingsFile, fmt::format("{} is not supported; set it to false", option));
    }
    std::vector<std::pair<const char*, Json>> required;  // each with the file that names it
    for (const Json& added : listed_tokens())
      required.emplace_back(kSettingsFile, added.contains("content") ? added["content"] : added);
    const Json older = read(kAddedTokensFile);
    for (const auto& [name, id] : older.items()) required.emplace_back(kAddedTokensFile, name);

    std::unordered_set<std::string> missing;
    for (const auto& [file, name] : required) {
      if (name.is_string()) missing.insert(name.get<std::string>());
    }
    for (const std::string& name : codec.names) missing.erase(name);
    for (const auto& [file, name] : required) {
      if (name.is_string() && !missing.contains(name.get<std::string>())) continue;
      refuse(file, fmt::format("the added token {} is not in the tokenizer's own file; write a "
                               "tokenizer.json with save_pretrained of transformers' tokenizer",
                               name.dump()));
    }
  }

  [[nodiscard]] Conventions conventions(const Codec& codec, const fs::path& origin) const {
    const std::vector<Token> stops = ids_in("eos_token_id", codec);
    const std::vector<Token> begins = ids_in("bos_token_id", codec);
    std::optional<Token> end = named("eos_token", codec);
    if (!end && !stops.empty()) end = stops.front();
    if (!end) end = codec.declared_eos;
    for (const char* usual : {"<|end_of_text|>", "<|endoftext|>", "</s>", "<eos>"}) {
      if (!end) end = find(usual, codec);
    }
    if (!end) end = codec.declared_bos;
    if (!end) {
      throw std::invalid_argument(fmt::format(
          "{}: has no EOS token; name one as eos_token in a {} beside tokenizer.json, or "
          "train it with an eos_id",
          origin.string(), kSettingsFile));
    }
    std::optional<Token> begin = codec.automatic_bos;
    if (!begin) begin = named("bos_token", codec);
    if (!begin) begin = begins.empty() ? codec.declared_bos : begins.front();
    return {begin.value_or(*end),
            *end,
            named("pad_token", codec),
            stops,
            chat_template(),
            passed_on(settings_).dump(),
            read(kGenerationFile).dump()};
  }

 private:
  [[nodiscard]] bool has(const char* name) const {
    return !folder_.empty() && fs::exists(folder_ / name);
  }

  [[nodiscard]] Json read(const std::string& name) const {
    const bool is_of_model = name == kGenerationFile || name == "config.json";
    const fs::path& folder = is_of_model && !has(name.c_str()) ? base_ : folder_;
    if (folder.empty() || !fs::exists(folder / name)) return Json::object();
    return parsed(folder / name, [](const std::string& text) {
      Json fields = parse_json(text);
      if (!fields.is_object()) throw std::invalid_argument("is not a JSON object");
      return fields;
    });
  }

  [[noreturn]] void refuse(const char* file, const std::string& problem) const {
    throw std::invalid_argument(fmt::format("{}: {}", (folder_ / file).string(), problem));
  }

  static std::optional<Token> find(const std::string& name, const Codec& codec) {
    const auto found = std::ranges::find(codec.names, name);
    return found == codec.names.end() ? std::optional<Token>() : found - codec.names.begin();
  }

  [[nodiscard]] std::optional<Token> named(const std::string& role, const Codec& codec) const {
    Json name = settings_.value(role, Json());
    if (name.is_object()) name = name.value("content", Json());
    if (name.is_null()) return std::nullopt;
    const std::optional<Token> token = name.is_string() ? find(name, codec) : std::nullopt;
    if (!token && role != "pad_token")
      refuse(kSettingsFile, fmt::format("the {} {} is not in the vocabulary", role, name.dump()));
    return token;
  }

  // Ids past the vocabulary are the defaults of transformers, left in a small model's config.
  [[nodiscard]] std::vector<Token> ids_in(const std::string& field, const Codec& codec) const {
    const char* file = read(kGenerationFile).contains(field) ? kGenerationFile : "config.json";
    std::vector<Token> tokens;
    for (const Json& id : read(file).value(field, Json())) {  // a lone number too
      if (!id.is_number_integer()) refuse(file, field + " must be an id or a list of ids");
      if (id >= 0 && id < codec.names.size()) tokens.push_back(id);
    }
    return tokens;
  }

  [[nodiscard]] std::string chat_template() const {
    constexpr const char* kOwnFile = "chat_template.jinja";
    if (has(kOwnFile)) {
      return parsed(folder_ / kOwnFile,
                    [](const std::string& text) { return Utf8Stream().push(text, true).text; });
    }
    for (Json choice : settings_.value("chat_template", Json())) {  // a lone string too
      if (choice.is_object() && choice["name"] == "default") choice = Json(choice["template"]);
      if (choice.is_string()) return choice;
    }
    return "";
  }

  fs::path folder_;
  fs::path base_;
  Json settings_;
};

fs::path main_file_in(const fs::path& folder, const Surroundings& around) {
  const fs::path json = folder / kTokenizerJsonFile;
  const fs::path sentencepiece = folder / kSentencePieceFile;
  if (!Tokenizer::lies_in(folder)) {
    throw std::invalid_argument(fmt::format(
        "{}: has neither {} nor {}; write one with save_pretrained of transformers' tokenizer",
        folder.string(), kTokenizerJsonFile, kSentencePieceFile));
  }
  const bool is_derived =
      !fs::exists(json) || around.settings().value(kExportField, Json()) == Json(hash_file(json));
  return is_derived && fs::exists(sentencepiece) ? sentencepiece : json;
}

}  // namespace

bool Tokenizer::lies_in(const fs::path& folder) {
  return fs::exists(folder / kTokenizerJsonFile) || fs::exists(folder / kSentencePieceFile);
}

Tokenizer Tokenizer::load(const fs::path& file_or_folder, const fs::path& base) {
  const bool is_folder = fs::is_directory(file_or_folder);
  fs::path folder = is_folder ? file_or_folder : "";
  if (file_or_folder.filename() == kTokenizerJsonFile)
    folder = fs::absolute(file_or_folder).parent_path();
  if (!folder.empty())
    verify_folder(folder, [](const std::string& name) { return !name.ends_with(".safetensors"); });
  const Surroundings around(folder, base);
  const fs::path file = is_folder ? main_file_in(folder, around) : file_or_folder;
  SharedCodec codec = parsed(file, [&](std::string content) {
    if (file.extension() == ".json") return json_codec(std::move(content), around.listed_tokens());
    const Json& settings = around.settings();
    return sentencepiece_codec(
        std::move(content), settings.value("add_bos_token", Json(around.has_settings())) == true);
  });
  around.check_adds_nothing(*codec);
  if (around.settings().contains("tokenizer_class"))
    codec = with_prefix_options(codec, around.settings(), around.model_type());
  return {codec, around.conventions(*codec, file)};
}

void Tokenizer::save(const fs::path& folder) const {
  const std::map<std::string, std::string> files = codec_->files();
  for (const auto& [name, content] : files) write_atomically(folder / name, content);

  Json settings = object_in(conventions_.other_settings);
  // A model without a BOS, such as Qwen's, says so by a null.
  if (!settings.value("bos_token", Json("")).is_null())
    settings["bos_token"] = name_of(conventions_.begin);
  // This class takes tokenizer.json as it is; the others rebuild parts of it. AutoTokenizer obeys
  // the name for every model type that we save but qwen2.
  settings.update({{"tokenizer_class", "PreTrainedTokenizerFast"},
                   {"model_input_names", {"input_ids", "attention_mask"}},
                   {"clean_up_tokenization_spaces", false},
                   // Without it, transformers warns of Mistral's pattern for any large vocabulary.
                   {"fix_mistral_regex", false},
                   {"eos_token", name_of(conventions_.end)}});
  if (conventions_.padding) settings["pad_token"] = name_of(*conventions_.padding);
  if (!conventions_.chat_template.empty()) settings["chat_template"] = conventions_.chat_template;
  if (files.contains(kSentencePieceFile)) {
    settings[kExportField] = hash_text(files.at(kTokenizerJsonFile));
    settings["add_bos_token"] = adds_bos();
    // Without it, llama.cpp's converter assumes the space that Llama's model adds.
    if (!codec_->drops_leading_space) settings["add_prefix_space"] = false;
  }
  write_atomically(folder / kSettingsFile, to_json_text(settings));

  const std::vector<Token>& stops = conventions_.stops;
  Json generation = object_in(conventions_.other_generation_settings);
  generation.update({{"bos_token_id", conventions_.begin},
                     {"eos_token_id", stops.size() == 1 ? Json(stops[0]) : Json(stops)},
                     {"pad_token_id", conventions_.padding.value_or(conventions_.end)}});
  write_atomically(folder / kGenerationFile, to_json_text(generation));
}

}  // namespace trainyard::data
