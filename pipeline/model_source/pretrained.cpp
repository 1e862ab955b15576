#include "pipeline/model_source/pretrained.h"

#include <fmt/format.h>

#include "data/storage/content_hash.h"
#include "models/formats/model_config.h"
#include "pipeline/model_source/model_lookup.h"

namespace trainyard {
namespace {

HeldFolder find_pretrained(const Config& config) {
  const Path& named = config.model.pretrained;
  if (named.value_or({}).is_absolute() &&
      *(*named).lexically_relative(config.run_dir()).begin() != "..")
    named.refuse("lies in this run's own folder; start a new run with --name");
  try {
    return find_model(*named);
  } catch (const std::invalid_argument& error) {
    named.refuse(error.what());
  }
}

}  // namespace

Pretrained::Pretrained(const Config& config)
    : held_(find_pretrained(config)), tokenizer_(data::Tokenizer::load(folder())) {
  spec_for_tokenizer(folder(), tokenizer_);
  pretrained_spec(config, folder());
  models::check_weights(folder());
}

const std::string& Pretrained::fingerprint() {
  if (fingerprint_.empty()) fingerprint_ = model_fingerprint(folder(), tokenizer_);
  return fingerprint_;
}

std::string model_fingerprint(const std::filesystem::path& folder,
                              const data::Tokenizer& tokenizer) {
  std::string parts = tokenizer.fingerprint() + data::hash_file(folder / models::kConfigFile);
  for (const std::string& file : models::weight_files(folder))
    parts += data::hash_file(folder / file);
  return data::hash_text(parts);
}

models::ModelSpec pretrained_spec(const Config& config, const std::filesystem::path& folder) {
  const models::ModelSpec whole = models::read_model_spec(folder);
  const Whole& context = config.model.context;
  if (context.value_or(0) > whole.positions()) {
    context.refuse(
        fmt::format("is {}, but the pretrained model has only {} positions. If its RoPE is scaled "
                    "for more, raise max_position_embeddings in its config.json",
                    *context, whole.positions()));
  }
  models::ModelSpec spec = whole.for_at_most(context.value_or(kPretrainedContext));
  spec.dropout = *config.model.dropout;
  return spec;
}

models::ModelSpec spec_from_config(const Config& config) {
  if (config.model.pretrained.has_value())
    return pretrained_spec(config, find_pretrained(config).path());
  const TokenizerSettings& tokenizer = config.tokenizer;
  return config.model_spec(tokenizer.path.has_value()
                               ? data::Tokenizer::load(*tokenizer.path).size()
                               : *tokenizer.vocab_size);
}

models::ModelSpec spec_for_tokenizer(const std::filesystem::path& folder,
                                     const data::Tokenizer& tokenizer) {
  models::ModelSpec spec = models::read_model_spec(folder);
  const data::Conventions& conventions = tokenizer.conventions();
  if (tokenizer.size_without_added_tokens() <= spec.vocabulary &&
      std::max(conventions.begin, conventions.end) < spec.vocabulary)
    return spec;
  throw std::invalid_argument(fmt::format(
      "{}: the tokenizer has {} tokens, but the model only {}; they do not belong together",
      shown(folder), tokenizer.size(), spec.vocabulary));
}

void require_embeddings(const data::TokenStream& stream, const data::Tokenizer& tokenizer,
                        std::int64_t embeddings, const std::string& holder) {
  if (tokenizer.size() > embeddings)
    tokenizer.require_embedding(stream.largest_token(), embeddings, holder);
}

}  // namespace trainyard
