#pragma once

#include <map>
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
  // Finds the files. With `validation_only`, data.validation is enough. `sources` are the versions
  // of remote data that a run has recorded.
  explicit Preparation(const Config& config, bool validation_only = false,
                       const Json& sources = Json::object());

  [[nodiscard]] data::Corpus& corpus() { return corpus_; }
  [[nodiscard]] bool holds_pairs() const;
  [[nodiscard]] bool holds_examples() const { return corpus_.example_format().has_value(); }
  // For a run whose examples an earlier release has encoded: if the cache still has the shards of
  // these hashes, they are used whatever the data would give now.
  void keep_earlier_tokens(const Json& hashes);
  // With the config's special tokens, and the chat template that the data calls for.
  [[nodiscard]] data::Tokenizer for_data(const data::Tokenizer& tokenizer) const;

  // Found at the first call. Only with model.pretrained.
  Pretrained& pretrained();
  void release_pretrained();

  // With `fixed`, else with the tokenizer that the config describes.
  PreparedData prepare(const std::optional<data::Tokenizer>& fixed);
  data::TokenStream tokens(data::Split split, const data::Tokenizer& tokenizer);

  // With what was skipped on the way.
  Json describe(const PreparedData& data, std::int64_t context);
  // From the cache, or else by encoding them without writing anything.
  data::ExampleTally tally_examples(data::Split split, const data::Tokenizer& tokenizer);

  // These two write nothing, and are empty for what would first have to be made.
  std::optional<data::Tokenizer> existing_tokenizer();
  std::optional<data::TokenStream> existing_tokens(data::Split split,
                                                   const data::Tokenizer& tokenizer);

 private:
  [[nodiscard]] data::TokenizerRecipe recipe() const;
  std::optional<data::Tokenizer> given_tokenizer();
  data::Tokenizer tokenizer();
  [[nodiscard]] bool has_earlier_tokens() const { return earlier_.size() == 2; }
  void explain_once(const data::Tokenizer& tokenizer);

  const Config& config_;
  bool validation_only_;
  data::Corpus corpus_;
  data::Cache cache_;
  std::optional<Pretrained> pretrained_;
  std::map<data::Split, std::filesystem::path> earlier_;  // the folders of their shards
  bool has_explained_ = false;
};

}  // namespace trainyard
