#pragma once

#include "data/shards/token_stream.h"
#include "data/tokenizer/tokenizer.h"
#include "pipeline/checkpoint/held_folder.h"
#include "pipeline/config/config.h"

namespace trainyard {

// What model.pretrained names: found or downloaded, and checked against the config.
class Pretrained {
 public:
  explicit Pretrained(const Config& config);

  [[nodiscard]] const std::filesystem::path& folder() const { return held_.path(); }
  [[nodiscard]] const data::Tokenizer& tokenizer() const { return tokenizer_; }
  const std::string& fingerprint();
  // Lets its run rotate it away.
  void release() { held_.release(); }

 private:
  HeldFolder held_;
  data::Tokenizer tokenizer_;
  std::string fingerprint_;
};

// Of the config, the weights and the tokenizer.
std::string model_fingerprint(const std::filesystem::path& folder,
                              const data::Tokenizer& tokenizer);

// The shape of a model folder, with the config's context and dropout.
models::ModelSpec pretrained_spec(const Config& config, const std::filesystem::path& folder);

// What a config would train, without a look at its data.
models::ModelSpec spec_from_config(const Config& config);

// The shape of the folder's model, if the tokenizer fits it. Added tokens may lie past its
// embedding, as Gemma 3 1B's image token does.
models::ModelSpec spec_for_tokenizer(const std::filesystem::path& folder,
                                     const data::Tokenizer& tokenizer);

// Refuses a stream that holds such a token. `holder` says what the stream is.
void require_embeddings(const data::TokenStream& stream, const data::Tokenizer& tokenizer,
                        std::int64_t embeddings, const std::string& holder);

}  // namespace trainyard
