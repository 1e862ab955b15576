#pragma once

#include <functional>

#include "models/layers/decoder.h"
#include "models/model_spec.h"
#include "models/ops/cross_entropy.h"
#include "models/parameter_table.h"

namespace trainyard::models {

struct Backward {
  // Called with the index of each bucket whose gradients have become final.
  std::function<void(std::size_t bucket)> ready;
  // Keeps only each block's input, and runs the block a second time.
  bool recompute_blocks = false;
  // int32 [batch]. Without them there is no dropout.
  at::Tensor dropout_keys;
};

struct TargetScores {
  at::Tensor log_probabilities;  // fp32
  at::Tensor greedy;             // whether each target is the likeliest token
};

// A decoder-only transformer on one device. Tokens and targets are int32 [batch, length], with a
// length up to the context; a target of ops::kMasked does not count.
class LanguageModel : public torch::nn::Module {
 public:
  // Declares the parameters. Nothing computes before allocate().
  explicit LanguageModel(ModelSpec spec);
  void allocate(const Placement& placement, Purpose purpose, std::optional<Range> owned = {});

  // Adds the gradient of scale x the summed loss to the table's, and returns each token's loss.
  at::Tensor accumulate_gradients(const at::Tensor& tokens, const at::Tensor& targets,
                                  const at::Tensor& scale, const Backward& backward = {}) const;
  [[nodiscard]] at::Tensor token_losses(const at::Tensor& tokens, const at::Tensor& targets) const;
  // For int64 `targets` that follow the inputs at these `places` of the flattened batch.
  [[nodiscard]] TargetScores score_targets(const at::Tensor& tokens, const at::Tensor& places,
                                           const at::Tensor& targets) const;
  // fp32 [batch, vocabulary] for the token after these. They follow what the cache holds: any
  // number if it is empty, else one.
  [[nodiscard]] at::Tensor next_logits(const at::Tensor& tokens, layers::KvCache& cache) const;

  [[nodiscard]] const ModelSpec& spec() const { return spec_; }
  [[nodiscard]] ParameterTable& table() { return table_; }
  [[nodiscard]] const ParameterTable& table() const { return table_; }
  // Of the products in forward and backward, with causal attention counted at half.
  [[nodiscard]] double training_flops_per_token() const;

 private:
  [[nodiscard]] at::Tensor hidden_states(const at::Tensor& tokens, layers::KvCache* cache,
                                         const std::optional<Backward>& training = {}) const;
  void extend_rope(std::int64_t positions) const;
  [[nodiscard]] ops::Head head() const { return {*decoder_.head, spec_.vocabulary}; }
  [[nodiscard]] ops::Backend backend() const { return table_.placement().backend; }

  ModelSpec spec_;
  ParameterTable table_;
  layers::Decoder decoder_;
  mutable ops::Rope rope_;  // for inference it grows as needed: a config may claim any context
};

}  // namespace trainyard::models
