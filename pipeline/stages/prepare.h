#pragma once

#include <optional>

#include "data/cache.h"
#include "pipeline/model_source/pretrained.h"

namespace trainyard {

struct PreparedData {
  data::Tokenizer tokenizer;
  data::TokenStream train;
  data::TokenStream validation;
};

// A config's corpus on its way to tokens. It writes to the cache and nowhere else.
class Preparation {
 public:
  // Finds the files. With `validation_only`, data.validation is enough.
  explicit Preparation(const Config& config, bool validation_only = false);

  [[nodiscard]] data::Corpus& corpus() { return corpus_; }

  // Found at the first call. Only with model.pretrained.
  Pretrained& pretrained();
  void release_pretrained();

  // With `fixed`, else with the tokenizer that the config describes.
  PreparedData prepare(const std::optional<data::Tokenizer>& fixed);
  data::TokenStream tokens(data::Split split, const data::Tokenizer& tokenizer);

  // With what was skipped on the way.
  Json describe(const PreparedData& data);

  // These two write nothing, and are empty for what would first have to be made.
  std::optional<data::Tokenizer> existing_tokenizer();
  std::optional<data::TokenStream> existing_tokens(data::Split split,
                                                   const data::Tokenizer& tokenizer);

 private:
  [[nodiscard]] data::TokenizerRecipe recipe() const;
  std::optional<data::Tokenizer> given_tokenizer();
  data::Tokenizer tokenizer();
  // With the chat template that the data calls for.
  [[nodiscard]] data::Tokenizer for_data(const data::Tokenizer& tokenizer) const;

  const Config& config_;
  data::Corpus corpus_;
  data::Cache cache_;
  std::optional<Pretrained> pretrained_;
};

}  // namespace trainyard
