#pragma once

#include <functional>
#include <memory>

#include "data/tokenizer/codec.h"
#include "pipeline/generate/sampling.h"

namespace trainyard {

namespace models {
class KvCache;
class LanguageModel;
}  // namespace models

// Continues many sequences of tokens at once. When one ends, a waiting one takes its slot in the
// KV cache (continuous batching). A start that neighbouring prompts share is computed once.
class Generator {
 public:
  using Tokens = std::vector<data::Token>;
  // Gets each new token with the index of its prompt, and says whether that sequence goes on.
  using Sink = std::function<bool(std::size_t, data::Token)>;

  // It draws only ids below `choices`. The batch's size follows from `free_bytes`.
  Generator(const models::LanguageModel& model, std::int64_t choices, double free_bytes);
  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;
  ~Generator();

  // Past the model's context, a sequence goes on from the latest half of it. After a lone prompt,
  // the next call reuses that sequence's keys, which is what a conversation needs.
  void run(std::span<const Tokens> prompts, const SamplingOptions& options, const Sink& sink);

  // How many of these prompts run() takes at once.
  [[nodiscard]] std::int64_t slots_for(std::span<const Tokens> prompts,
                                       std::int64_t max_tokens) const;

 private:
  class Batch;

  // How many of these tokens the prefix has keys for. The last one is always left to be read.
  [[nodiscard]] std::int64_t in_prefix(const Tokens& tokens) const;
  // Makes the common start of the two the prefix, if that saves work.
  void share_start(const Tokens& tokens, const Tokens& next);

  const models::LanguageModel& model_;
  std::int64_t choices_;
  double free_bytes_;
  Tokens prefix_;
  std::unique_ptr<models::KvCache> prefix_cache_;  // has the prefix in its only slot
};

}  // namespace trainyard
