#include "pipeline/stages/prepare.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "data/text/log_once.h"
#include "pipeline/distributed/machine.h"
#include "pipeline/run/console.h"
#include "pipeline/stages/corpus_spec.h"
#include "pipeline/stages/tuned_tokenizer.h"

namespace trainyard {
namespace {

namespace fs = std::filesystem;
using data::Split;

Json describe_stream(const data::TokenStream& stream) {
  const data::StreamFacts& facts = stream.facts();
  Json fields{{"documents", facts.documents},
              {"bytes", facts.bytes},
              {"tokens", facts.tokens},
              {"folder", stream.folder()}};
  if (stream.holds_examples()) fields["targets"] = facts.targets;
  if (stream.holds_pairs()) fields["pairs"] = facts.pairs;
  fields["bytes_per_token"] =
      static_cast<double>(facts.bytes) /
      static_cast<double>(stream.holds_examples() ? facts.targets : facts.tokens);
  return fields;
}

void warn_of(const data::ExampleWarnings& warnings) {
  for (const std::string& line : warnings.lines()) warn_once(line);
}

}  // namespace

Json Preparation::describe(const PreparedData& data, std::int64_t context) {
  const data::Census& census = corpus_.census();
  corpus_.remember();
  Json fields{
      {"vocab_size", data.tokenizer.size()},
      {"train", describe_stream(data.train)},
      {"validation", describe_stream(data.validation)},
      {"skipped",
       {{"bad_records", census.omissions.bad_records + data.train.facts().warnings.skipped() +
                            data.validation.facts().warnings.skipped()},
        {"empty_records", census.omissions.empty_records},
        {"repeated_headers", census.omissions.repeated_headers},
        {"binary_files", census.binary_files},
        {"duplicates", census.dropped_duplicates}}}};
  for (const data::TokenStream* stream : {&data.train, &data.validation}) {
    if (stream->holds_examples())
      fields[stream == &data.train ? "train" : "validation"].update(
          stream->tally_examples().describe(context));
  }
  fields["extensions"] = corpus_.count_by_extension();
  fields["validation"]["also_in_train"] = census.validation_in_train;
  if (config_.data.weights.has_value())
    fields["train"]["source_tokens"] = data.train.facts().source_tokens;
  return fields;
}

Preparation::Preparation(const Config& config, bool validation_only, const Json& sources)
    : config_(config),
      validation_only_(validation_only),
      corpus_(corpus_spec(config, validation_only, sources)),
      cache_(config.cache_dir()) {
  if (holds_pairs()) config.use_dpo_defaults();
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

bool Preparation::holds_pairs() const {
  const std::optional<data::ExampleFormat>& format = corpus_.example_format();
  return format && format->holds_pairs;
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
  if (has_earlier_tokens()) return tokenizer;
  // A model that is only scored has no rows for further tokens.
  const std::vector<std::string> added = validation_only_
                                             ? std::vector<std::string>()
                                             : config_.tokenizer.add_special_tokens.value_or({});
  return tuned_tokenizer(config_, tokenizer.with_special_tokens(added), corpus_.example_format());
}

void Preparation::keep_earlier_tokens(const Json& hashes) {
  for (const Split split : {Split::kTrain, Split::kValidation}) {
    const std::string hash = hashes.value(std::string(data::name_of(split)), "");
    if (auto found = cache_.find_by_hash(split, hash)) earlier_.emplace(split, found->folder());
  }
}

data::ExampleTally Preparation::tally_examples(Split split, const data::Tokenizer& tokenizer) {
  const std::optional<data::TokenStream> cached = existing_tokens(split, tokenizer);
  data::ExampleTally tally = cached ? cached->tally_examples()
                                    : data::tally_examples(corpus_, split, for_data(tokenizer),
                                                           hardware::thread_count(config_));
  explain_once(tokenizer);
  warn_of(tally.warnings);
  return tally;
}

void Preparation::explain_once(const data::Tokenizer& tokenizer) {
  if (!std::exchange(has_explained_, true))
    explain_tuning(config_, tokenizer, for_data(tokenizer), corpus_.example_format());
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
  if (has_earlier_tokens()) return data::TokenStream(earlier_.at(split));
  return cache_.find_tokens(corpus_, split, for_data(tokenizer));
}

data::TokenStream Preparation::tokens(Split split, const data::Tokenizer& tokenizer) {
  if (has_earlier_tokens()) return data::TokenStream(earlier_.at(split));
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
  warn_of(stream.facts().warnings);
  return stream;
}

PreparedData Preparation::prepare(const std::optional<data::Tokenizer>& fixed) {
  const data::Tokenizer original = fixed ? *fixed : tokenizer();
  const data::Tokenizer chosen = for_data(original);
  explain_once(original);
  return {chosen, tokens(Split::kTrain, chosen), tokens(Split::kValidation, chosen)};
}

}  // namespace trainyard
