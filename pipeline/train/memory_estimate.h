#pragma once

#include "models/layers/language_model.h"

namespace trainyard {

// The bytes of one process's tensors in training, from the model's shape alone.
class MemoryEstimate {
 public:
  MemoryEstimate(models::ModelSpec spec, const models::Placement& placement, int processes,
                 bool muon);

  // Weights, gradients and the optimizer's moments.
  [[nodiscard]] double state_bytes(bool sharded) const;
  // The most that forward and backward add to those, for so many tokens.
  [[nodiscard]] double pass_bytes(std::int64_t at_once, bool recompute) const;
  // What validation needs at least.
  [[nodiscard]] double scoring_bytes() const;

 private:
  [[nodiscard]] bool folds_adapters() const;
  [[nodiscard]] double values_per_token(const models::BlockSpec& block) const;
  [[nodiscard]] double activation_bytes(double values) const;
  [[nodiscard]] double fp8_weight_bytes(bool recompute) const;
  [[nodiscard]] double logit_bytes(std::int64_t tokens) const;

  models::ModelSpec spec_;
  models::Placement placement_;
  double element_bytes_;
  double parameters_ = 0;  // that are trained
  double largest_shard_ = 0;
  double frozen_bytes_ = 0;
  double expanded_bytes_ = 0;     // of a frozen matrix, while a GEMM reads it
  double in_block_matrices_ = 0;  // that are trained
  double in_all_blocks_ = 0;      // activations for each token, as is the next
  double in_largest_block_ = 0;
  double update_bytes_ = 0;  // the update uses the memory of the passes
};

}  // namespace trainyard
