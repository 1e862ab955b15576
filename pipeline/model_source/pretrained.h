#pragma once

#include "data/shards/token_stream.h"
#include "data/tokenizer/tokenizer.h"
#include "models/formats/model_config.h"
#include "pipeline/checkpoint/held_folder.h"
#include "pipeline/config/config.h"

namespace trainyard {

// What model.pretrained names: found or downloaded, and checked against the config.
class Pretrained {
 public:
  explicit Pretrained(const Config& config);

  [[nodiscard]] const models::ModelFiles& files() const { return files_; }
  [[nodiscard]] const data::Tokenizer& tokenizer() const { return tokenizer_; }
  const std::string& fingerprint();
  // Lets its run rotate it away.
  void release() { held_.release(); }

 private:
  HeldFolder held_;
  models::ModelFiles files_;
  data::Tokenizer tokenizer_;
  std::string fingerprint_;
};

// The files' model, with the config's context, dropout and adapters.
models::ModelSpec pretrained_spec(const Config& config, const models::ModelFiles& files);

// What a config would train, without a look at its data.
models::ModelSpec spec_from_config(const Config& config);
// The same from config.json alone, unless the weights are here. They are taken to be in bf16.
models::ModelSpec spec_without_download(const Config& config);

// inspect_model, if the tokenizer fits the model. Added tokens may lie past its embedding, as
// Gemma 3 1B's image token does.
models::StoredModel inspect_with_tokenizer(const models::ModelFiles& files,
                                           const data::Tokenizer& tokenizer);

// Refuses a stream that holds such a token. `holder` says what the stream is.
void require_embeddings(const data::TokenStream& stream, const data::Tokenizer& tokenizer,
                        std::int64_t embeddings, const std::string& holder);

}  // namespace trainyard
