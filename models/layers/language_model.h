#pragma once

#include <functional>

#include "models/layers/decoder.h"
#include "models/ops/cross_entropy.h"

namespace trainyard::models {

struct TargetScores {
  at::Tensor log_probabilities;  // fp32
  at::Tensor greedy;             // whether each target is the likeliest token
};

// From each target's loss to its weight in the gradient.
using TargetWeights = std::function<at::Tensor(const at::Tensor&)>;

// A decoder-only transformer on one device. named_parameters() has the names and shapes of the same
// model in transformers. No sequence may be longer than the context.
class LanguageModel : public Layer {
 public:
  // Its weights are zeros until they are initialized or loaded.
  LanguageModel(ModelSpec spec, const Placement& placement, Purpose purpose, Shard shard = {});
  // Its parameters, without any memory for them.
  static ParameterLayout layout_of(const ModelSpec& spec);

  // They must outlive the model's use. Around a training pass, the caller begins and ends it.
  void set_hooks(BucketHooks& hooks) { hooks_ = &hooks; }
  // See BucketHooks::join.
  void join() const {
    if (hooks_ != nullptr) hooks_->join();
  }

  // Adds the gradient of scale x the summed loss to the store's, and returns each target's loss.
  // With `weigh`, the head runs once more, first and without gradients.
  at::Tensor accumulate_gradients(const Inputs& inputs, const Targets& targets,
                                  const at::Tensor& scale, const Backward& backward = {},
                                  const TargetWeights& weigh = {}) const;
  [[nodiscard]] at::Tensor token_losses(const Inputs& inputs, const Targets& targets) const;
  // For int64 `targets` that follow the tokens at these `places`.
  [[nodiscard]] TargetScores score_targets(const Inputs& inputs, const at::Tensor& places,
                                           const at::Tensor& targets) const;

  // fp32 [rows, vocabulary] for the token after each row. The rows continue the cache's slots from
  // `first_slot` on.
  [[nodiscard]] at::Tensor next_logits(KvCache& cache, std::int64_t first_slot,
                                       std::span<const KvCache::Tokens> rows) const;
  // The same for a pass that the cache has started.
  [[nodiscard]] at::Tensor next_logits(KvCache& cache, const Inputs& inputs) const;
  // Whether a token has the same keys in sequences of both lengths. If not, as when LongRoPE
  // switches to its long factors, cached keys are of no use.
  [[nodiscard]] bool has_same_keys(std::int64_t length, std::int64_t other_length) const;
  // Whether a CUDA graph can hold a pass over segments of unlike lengths.
  [[nodiscard]] bool can_capture_ragged_batches() const;

  [[nodiscard]] const ModelSpec& spec() const { return spec_; }
  [[nodiscard]] ParameterStore& store() { return *store_; }
  [[nodiscard]] const ParameterStore& store() const { return *store_; }
  [[nodiscard]] const ParameterLayout& layout() const { return store_->layout(); }
  [[nodiscard]] const Placement& placement() const { return store_->placement(); }

 private:
  LanguageModel(ModelSpec spec, ParameterLayout& layout);
  void assemble(const Scope& scope);
  [[nodiscard]] at::Tensor hidden_states(const Inputs& inputs, KvCache* cache = nullptr,
                                         const std::optional<Backward>& training = {}) const;

  ModelSpec spec_;
  std::unique_ptr<ParameterStore> store_;
  std::shared_ptr<Decoder> decoder_;
  ops::Head head_;
  BucketHooks* hooks_ = nullptr;
};

// Of the GEMMs and attention in forward and backward, for sequences as long as the context.
double training_flops_per_token(const ModelSpec& spec);

}  // namespace trainyard::models
