#include "pipeline/model_source/pretrained.h"

#include <fmt/format.h>

#include <algorithm>

#include "models/layers/freezing.h"
#include "pipeline/model_source/base_lookup.h"
#include "pipeline/model_source/fingerprints.h"
#include "pipeline/model_source/model_lookup.h"

namespace trainyard {
namespace {

HeldFolder find_pretrained(const Config& config, ModelParts parts = ModelParts::kAll) {
  const Path& named = config.model.pretrained;
  if (named.value_or({}).is_absolute() &&
      *(*named).lexically_relative(config.run_dir()).begin() != "..")
    named.refuse("lies in this run's own folder; start a new run with --name");
  try {
    return find_model(*named, parts);
  } catch (const std::invalid_argument& error) {
    named.refuse(error.what());
  }
}

bool holds_weights(const std::filesystem::path& folder) {
  return std::ranges::any_of(std::filesystem::directory_iterator(folder), [](const auto& file) {
    return file.path().extension() == ".safetensors";
  });
}

using Select = std::set<std::string> (*)(const models::ModelSpec&, const std::vector<std::string>&);

std::set<std::string> selected_by(const Texts& setting, Select select,
                                  const models::ModelSpec& spec) {
  try {
    return select(spec, setting.value_or({}));
  } catch (const std::invalid_argument& error) {
    setting.refuse(error.what());
  }
}

// Rows that the embedding has to spare serve first.
void make_room_for_tokens(const Config& config, const models::ModelFiles& files,
                          models::ModelSpec& spec) {
  const data::Tokenizer tokenizer = load_tokenizer(files);
  const std::int64_t size =
      tokenizer.with_special_tokens(*config.tokenizer.add_special_tokens).size();
  if (size == tokenizer.size()) return;
  spec.first_new_token = std::min(tokenizer.size(), spec.vocabulary);
  spec.new_tokens = size - spec.first_new_token;
  spec.vocabulary = std::max(spec.vocabulary, size);
}

models::ModelSpec trained_spec(const Config& config, const models::ModelFiles& files,
                               const models::StoredModel& stored) {
  models::ModelSpec spec = stored.merged;
  const bool adds_tokens = !config.tokenizer.add_special_tokens.value_or({}).empty();
  if (adds_tokens) make_room_for_tokens(config, files, spec);
  const LoraSettings& settings = config.lora;
  if (*settings.rank == 0) {
    spec.frozen_matrices.clear();
    return spec;
  }
  models::LoraSpec lora{
      *settings.rank, settings.alpha.value_or(2 * static_cast<double>(*settings.rank)),
      *settings.dropout, selected_by(settings.targets, models::adapted_matrices, spec),
      selected_by(settings.also_train, models::also_trained, spec)};
  if (adds_tokens)
    lora.also_trained.insert(
        {spec.embedding_name(), spec.tie_embeddings ? spec.embedding_name() : spec.head_name()});
  spec.lora = lora;
  const bool continues = stored.continues_in(spec);
  const bool asks_for_nf4 = *config.model.quantize == "nf4";
  if (asks_for_nf4 && !continues && stored.merges_into_nf4) {
    config.model.quantize.refuse(
        "the pretrained adapter was trained on NF4, so merging it and quantizing again would round "
        "away what it has learned. Give [lora] its rank and modules to continue it, or remove this "
        "setting");
  }
  if (continues) spec.frozen_matrices = stored.apart.frozen_matrices;
  for (const std::string& name : lora.also_trained) spec.frozen_matrices.erase(name);
  if (asks_for_nf4 || (continues && stored.wants_nf4)) models::quantize_blocks(spec);
  return spec;
}

models::ModelSpec with_context(const Config& config, const models::ModelSpec& whole) {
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

void check_tokenizer_fits(const std::filesystem::path& folder, std::int64_t vocabulary,
                          const data::Tokenizer& tokenizer) {
  const data::Conventions& conventions = tokenizer.conventions();
  if (tokenizer.size_without_added_tokens() <= vocabulary &&
      std::max(conventions.begin, conventions.end) < vocabulary)
    return;
  throw std::invalid_argument(fmt::format(
      "{}: the tokenizer has {} tokens, but the model only {}; they do not belong together",
      shown(folder), tokenizer.size(), vocabulary));
}

}  // namespace

Pretrained::Pretrained(const Config& config)
    : held_(find_pretrained(config)),
      files_(find_files(held_.path())),
      tokenizer_(load_tokenizer(files_)) {
  inspect_with_tokenizer(files_, tokenizer_);
  pretrained_spec(config, files_);
}

const std::string& Pretrained::fingerprint() {
  if (fingerprint_.empty()) fingerprint_ = model_fingerprint(files_, tokenizer_);
  return fingerprint_;
}

models::ModelSpec pretrained_spec(const Config& config, const models::ModelFiles& files) {
  return with_context(config, trained_spec(config, files, models::inspect_model(files)));
}

models::ModelSpec spec_without_download(const Config& config) {
  const Path& named = config.model.pretrained;
  if (!named.has_value()) return spec_from_config(config);
  const std::filesystem::path folder = find_pretrained(config, ModelParts::kTokenizer).path();
  if (!std::filesystem::exists(folder / models::kConfigFile) ||
      ((*named).is_absolute() && holds_weights(folder)))
    return spec_from_config(config);
  models::ModelSpec spec = models::read_model_spec(folder);
  models::freeze_matrices(spec, spec.stored_type = models::Storage::kBFloat16);
  return with_context(config, trained_spec(config, {folder, {}}, {spec, spec}));
}

models::ModelSpec spec_from_config(const Config& config) {
  if (config.model.pretrained.has_value())
    return pretrained_spec(config, find_files(find_pretrained(config).path()));
  const TokenizerSettings& tokenizer = config.tokenizer;
  return config.model_spec(tokenizer.path.has_value()
                               ? data::Tokenizer::load(*tokenizer.path).size()
                               : *tokenizer.vocab_size);
}

models::StoredModel inspect_with_tokenizer(const models::ModelFiles& files,
                                           const data::Tokenizer& tokenizer) {
  // First where it can be, since it explains more than a tensor's wrong shape does.
  if (files.adapters.empty())
    check_tokenizer_fits(files.base, models::read_model_spec(files.base).vocabulary, tokenizer);
  models::StoredModel stored = models::inspect_model(files);
  check_tokenizer_fits(files.top(), stored.merged.vocabulary, tokenizer);
  return stored;
}

void require_embeddings(const data::TokenStream& stream, const data::Tokenizer& tokenizer,
                        std::int64_t embeddings, const std::string& holder) {
  if (tokenizer.size() > embeddings)
    tokenizer.require_embedding(stream.largest_token(), embeddings, holder);
}

}  // namespace trainyard
