#include "pipeline/stages/prepare.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "data/chat/example_encoder.h"
#include "data/corpus/file_search.h"
#include "data/corpus/text_file.h"
#include "pipeline/distributed/machine.h"
#include "pipeline/run/console.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;
using data::Split;

std::string_view advice_for_missing(const AnySetting& setting, const fs::path& pattern) {
  if (fs::is_directory(pattern)) return "put your text into that folder";
  if (fs::exists(pattern))
    return "a pipe or device cannot be read twice, so save the text to a file";
  return setting.from_command_line()
             ? R"(check the path; a list is written as '["a.txt", "b.txt"]')"
             : "check the path, which in a config is relative to that config";
}

// `taken` holds the real paths of the files so far: a file counts once, for its first mention.
std::vector<data::CorpusFile> files_of(const Setting<Paths>& setting, const Config& config,
                                       std::set<fs::path>& taken) {
  Paths excluded = config.files();
  excluded.insert(excluded.end(), {config.run_dir(), config.cache_dir()});
  const bool is_weighted = &setting == &config.data.train && config.data.weights.has_value();
  std::vector<data::CorpusFile> files;
  std::size_t source = 0;
  for (const fs::path& pattern : setting.value_or({})) {
    const Paths found = data::find_files(pattern, excluded);
    if (found.empty()) {
      setting.refuse(fmt::format("found no file at {}; {}", shown(pattern),
                                 advice_for_missing(setting, pattern)));
    }
    const bool is_search = !fs::is_regular_file(pattern);
    for (const fs::path& file : found) {
      if (taken.insert(fs::canonical(file)).second)
        files.push_back({shown(file), is_search, source});
    }
    if (is_weighted) ++source;
  }
  return files;
}

data::ReadOptions read_options(const DataSettings& settings) {
  const Json text_field = settings.text_field.value_or("");
  data::ReadOptions options{
      .format = data::format_named(*settings.format),
      .unit = data::document_unit(*settings.document),
      .text_field = {{text_field.begin(), text_field.end()}, settings.text_field.key},
      .decoding = {*settings.encoding, *settings.invalid_utf8 == "replace", /*has_settings=*/true},
      .quoted_cells = *settings.quoted_cells,
      .skips_bad_records = *settings.bad_records == "skip"};
  if (settings.prompt.has_value()) {
    options.examples = {data::FieldTemplate(*settings.prompt),
                        data::FieldTemplate(*settings.response)};
  } else if (settings.messages_field.has_value()) {
    options.examples = {.messages_field = *settings.messages_field};
  }
  return options;
}

data::CorpusSpec corpus_spec(const Config& config, bool validation_only) {
  const DataSettings& settings = config.data;
  data::CorpusSpec spec{.validation_fraction = settings.validation_fraction.value_or(0),
                        .options = read_options(settings),
                        .drops_duplicates = *settings.drop_duplicates,
                        .memo_folder = config.cache_dir()};
  std::set<fs::path> taken;
  for (const fs::path& pattern : settings.exclude.value_or({})) {
    for (const fs::path& file : data::find_files(pattern, {})) taken.insert(fs::canonical(file));
  }
  spec.validation_files = files_of(settings.validation, config, taken);
  if (validation_only && settings.validation.has_value()) return spec;

  if (!settings.train.has_value()) {
    settings.train.refuse(fmt::format(
        "is not set; in {}, name your text under [data], as in train = [\"corpus/\"]{}",
        config.files().empty() ? "the config" : shown(config.files().back()),
        config.tasks.empty() ? "" : ". To score its tasks alone, use evaluate --model"));
  }
  spec.train_files = files_of(settings.train, config, taken);
  if (spec.train_files.empty()) {
    settings.train.refuse(
        "names only files that are in data.validation or data.exclude; name other text, or use "
        "data.validation_fraction");
  }
  return spec;
}

Json describe_stream(const data::TokenStream& stream) {
  const data::StreamFacts& facts = stream.facts();
  Json fields{{"documents", facts.documents},
              {"bytes", facts.bytes},
              {"tokens", facts.tokens},
              {"folder", stream.folder()}};
  if (stream.holds_examples()) fields["targets"] = facts.targets;
  fields["bytes_per_token"] =
      static_cast<double>(facts.bytes) /
      static_cast<double>(stream.holds_examples() ? facts.targets : facts.tokens);
  return fields;
}

}  // namespace

Json Preparation::describe(const PreparedData& data) {
  const data::Census& census = corpus_.census();
  corpus_.remember();
  Json fields{{"vocab_size", data.tokenizer.size()},
              {"train", describe_stream(data.train)},
              {"validation", describe_stream(data.validation)},
              {"skipped",
               {{"bad_records", census.omissions.bad_records},
                {"empty_records", census.omissions.empty_records},
                {"binary_files", census.binary_files},
                {"duplicates", census.dropped_duplicates}}}};
  fields["validation"]["also_in_train"] = census.validation_in_train;
  if (config_.data.weights.has_value())
    fields["train"]["source_tokens"] = data.train.facts().source_tokens;
  return fields;
}

Preparation::Preparation(const Config& config, bool validation_only)
    : config_(config), corpus_(corpus_spec(config, validation_only)), cache_(config.cache_dir()) {
  if (const Path& path = config.data.chat_template; path.has_value() && !fs::is_regular_file(*path))
    path.refuse(shown(*path) + " is not a file; name one that holds the Jinja template");
  if (validation_only) return;
  if (const Path& path = config.tokenizer.path; path.has_value() && !fs::exists(*path)) {
    path.refuse(shown(*path) +
                " does not exist; name a SentencePiece model or a tokenizer.json, or set "
                "vocab_size to train one");
  }
  if (config.data.validation.has_value() &&
      corpus_.content_hash(Split::kTrain) == corpus_.content_hash(Split::kValidation)) {
    spdlog::warn(
        "data.validation is a copy of data.train, so the scores will be on text that the model has "
        "seen");
  }
}

data::TokenizerRecipe Preparation::recipe() const {
  return {*config_.tokenizer.vocab_size, *config_.tokenizer.sample_bytes};
}

Pretrained& Preparation::pretrained() {
  return pretrained_ ? *pretrained_ : pretrained_.emplace(config_);
}

void Preparation::release_pretrained() {
  if (pretrained_) pretrained_->release();
}

std::optional<data::Tokenizer> Preparation::given_tokenizer() {
  if (config_.model.pretrained.has_value()) return pretrained().tokenizer();
  if (config_.tokenizer.path.has_value()) return data::Tokenizer::load(*config_.tokenizer.path);
  return std::nullopt;
}

std::optional<data::Tokenizer> Preparation::existing_tokenizer() {
  const std::optional<data::Tokenizer> given = given_tokenizer();
  return given ? given : cache_.find_tokenizer(corpus_, recipe());
}

data::Tokenizer Preparation::for_data(const data::Tokenizer& tokenizer) const {
  if (!corpus_.example_format()) return tokenizer;
  const Path& file = config_.data.chat_template;
  if (!file.has_value()) return data::for_fine_tuning(tokenizer, *corpus_.example_format());
  const std::string source = data::TextFile(shown(*file)).read_all();
  if (data::is_blank(source)) file.refuse(shown(*file) + " is empty");
  return tokenizer.with_chat_template(source);
}

data::Tokenizer Preparation::tokenizer() {
  if (const std::optional<data::Tokenizer> given = given_tokenizer()) return *given;
  if (!existing_tokenizer()) corpus_.text_bytes(Split::kValidation);  // checks it before the wait
  try {
    return cache_.tokenizer(corpus_, recipe());
  } catch (const data::UnsuitableVocabulary& error) {
    config_.tokenizer.vocab_size.refuse(error.what());
  }
}

std::optional<data::TokenStream> Preparation::existing_tokens(Split split,
                                                              const data::Tokenizer& tokenizer) {
  return cache_.find_tokens(corpus_, split, for_data(tokenizer));
}

data::TokenStream Preparation::tokens(Split split, const data::Tokenizer& tokenizer) {
  constexpr std::int64_t kBytesWorthABar = 1 << 22;
  std::optional<ProgressBar> bar;
  data::TokenStream stream = cache_.tokens(
      corpus_, split, for_data(tokenizer), hardware::thread_count(config_),
      [&](std::int64_t done, std::int64_t total) {
        if (total < kBytesWorthABar) return;
        if (!bar) bar.emplace("tokenize", 0, static_cast<double>(total));
        bar->update(static_cast<double>(done), short_count(static_cast<double>(done)) + "B");
      });
  corpus_.remember();
  return stream;
}

PreparedData Preparation::prepare(const std::optional<data::Tokenizer>& fixed) {
  const data::Tokenizer chosen = for_data(fixed ? *fixed : tokenizer());
  return {chosen, tokens(Split::kTrain, chosen), tokens(Split::kValidation, chosen)};
}

}  // namespace trainyard
