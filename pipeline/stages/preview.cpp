#include "pipeline/stages/preview.h"

#include <spdlog/spdlog.h>

#include "data/chat/example_encoder.h"
#include "pipeline/model_source/base_lookup.h"
#include "pipeline/model_source/model_lookup.h"
#include "pipeline/stages/corpus_spec.h"
#include "pipeline/stages/prepare.h"
#include "pipeline/stages/tuned_tokenizer.h"

namespace trainyard {
namespace {

// What preview needs of the model. For a pretrained one, that is no weights.
struct Reader {
  data::Tokenizer tokenizer;
  std::int64_t context;
};

Reader reader_of(const Config& config) {
  if (config.model.pretrained.has_value()) {
    const HeldFolder model = find_model(*config.model.pretrained, ModelParts::kTokenizer);
    const std::int64_t positions = models::is_adapter_folder(model.path())
                                       ? kPretrainedContext
                                       : models::read_model_spec(model.path()).positions();
    return {find_tokenizer(model.path()),
            config.model.context.value_or(std::min(kPretrainedContext, positions))};
  }
  if (config.tokenizer.path.has_value())
    return {data::Tokenizer::load(*config.tokenizer.path), *config.model.context};
  if (const auto trained = Preparation(config).existing_tokenizer())
    return {*trained, *config.model.context};
  throw std::invalid_argument(
      "there is no tokenizer yet; run `trainyard prepare` first, or set model.pretrained or "
      "tokenizer.path");
}

data::EncodedExample encode_document(const data::Tokenizer& tokenizer, const data::Piece& start) {
  data::EncodedExample encoded{.tokens = tokenizer.encode(start.text)};
  const data::Conventions& special = tokenizer.conventions();
  if (tokenizer.adds_bos_to(start.text) && special.begin != special.end)
    encoded.tokens.insert(encoded.tokens.begin(), special.begin);
  if (start.ends_document) encoded.tokens.push_back(special.end);
  encoded.is_target.resize(encoded.tokens.size(), 1);
  return encoded;
}

// Whether skipping would help is not known yet, so the reader must not advise it.
data::EncodedExample encode_example(const data::ExampleEncoder& encoder, const data::Piece& piece,
                                    const data::ReadOptions& options) {
  try {
    return encoder.encode(std::move(*piece.example));
  } catch (const data::BadRecord& bad) {
    if (options.skips_bad_records) throw;
    throw std::invalid_argument(bad.what());
  }
}

PreviewedExample shown_as(const data::EncodedExample& encoded, const std::string& file,
                          const Reader& reader) {
  const std::span tokens =
      std::span(encoded.tokens).first(std::min(std::ssize(encoded.tokens), reader.context + 1));
  PreviewedExample shown{.file = file,
                         .ids = {tokens.begin(), tokens.end()},
                         .cut_tokens = std::ssize(encoded.tokens) - std::ssize(tokens)};
  if (!encoded.origin.empty())
    shown.line = std::stoll(encoded.origin.substr(encoded.origin.rfind(':') + 1));
  for (std::size_t first = 0, end = 0; first < tokens.size(); first = end) {
    while (end < tokens.size() && encoded.is_target[end] == encoded.is_target[first]) ++end;
    shown.stretches.push_back(
        {reader.tokenizer.decode_markup(tokens.subspan(first, end - first), first == 0),
         encoded.is_target[first] != 0});
  }
  return shown;
}

}  // namespace

std::vector<PreviewedExample> preview(const Config& config, std::int64_t limit) {
  struct Enough {};
  const data::CorpusSpec corpus = corpus_spec(config, /*validation_only=*/false);
  const std::optional<data::ExampleFormat>& format = corpus.options.examples;
  Reader reader = reader_of(config);
  const data::Tokenizer original = reader.tokenizer;
  reader.tokenizer = tuned_tokenizer(
      config, original.with_special_tokens(config.tokenizer.add_special_tokens.value_or({})),
      format);
  explain_tuning(config, original, reader.tokenizer, format);
  std::optional<data::ExampleEncoder> encoder;
  if (format) encoder.emplace(reader.tokenizer, *format);

  std::vector<PreviewedExample> examples;
  data::ExampleWarnings warnings;
  data::Omissions omissions;
  try {
    for (const data::CorpusFile& file : corpus.train_files) {
      if (data::is_skipped_as_binary(file, corpus.options)) continue;
      const auto take = [&](const data::Piece& piece) {
        if (!piece.starts_document) return;
        const data::EncodedExample encoded = encoder
                                                 ? encode_example(*encoder, piece, corpus.options)
                                                 : encode_document(reader.tokenizer, piece);
        for (const std::string& kind : encoded.warnings) warnings.add(kind, encoded.origin);
        examples.push_back(shown_as(encoded, file.path, reader));
        if (encoded.rejected) {
          examples.back().response = "chosen";
          examples.emplace_back(shown_as(*encoded.rejected, file.path, reader)).response =
              "rejected";
        }
        if (--limit == 0) throw Enough{};
      };
      data::read_documents(file.path, corpus.options, take, omissions);
    }
    data::check_no_field_is_lacking(omissions);
  } catch (const Enough&) {
    for (const auto& [name, error] : omissions.lacking) {
      if (!error.empty()) spdlog::warn("{}. That is an error unless a later record has it", error);
    }
  }
  for (const std::string& line : omissions.notes) spdlog::warn("{}", line);
  for (const std::string& line : warnings.lines()) spdlog::warn("{}", line);
  if (examples.empty())
    config.data.train.refuse("holds nothing to train on; name files with records or text");
  return examples;
}

}  // namespace trainyard
