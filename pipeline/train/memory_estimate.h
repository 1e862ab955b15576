#pragma once

#include "models/layers/language_model.h"

namespace trainyard {

// The bytes of one process's tensors in training, from the model's shape alone.
class MemoryEstimate {
 public:
  MemoryEstimate(models::ModelSpec spec, const models::Placement& placement, int processes,
                 bool muon);

  // Weights, gradients and the optimizer's moments, as far as they are on the device.
  [[nodiscard]] double state_bytes(const models::Shard& shard) const;
  // The optimizer's part of those, which offloading moves to the host.
  [[nodiscard]] double optimizer_bytes(const models::Shard& shard) const;
  // The most that forward, backward and the update add to the state, for so many tokens.
  [[nodiscard]] double pass_bytes(std::int64_t at_once, const models::Backward& backward,
                                  const models::Shard& shard) const;
  // What recomputation adds to a pass's time, as a fraction of it.
  [[nodiscard]] double recomputed_work(const models::Backward& backward) const;
  [[nodiscard]] bool can_keep_attention() const;
  // Of all parameters, frozen or not.
  [[nodiscard]] double parameters() const { return all_parameters_; }
  // What validation needs at least.
  [[nodiscard]] double scoring_bytes() const;

 private:
  [[nodiscard]] double owned_parameters(const models::Shard& shard) const;
  [[nodiscard]] bool folds_adapters() const;
  [[nodiscard]] bool mlp_fits_hopper_gemms() const;
  [[nodiscard]] double values_per_token(const models::BlockSpec& block) const;
  [[nodiscard]] double activation_bytes(double values) const;
  [[nodiscard]] double fp8_weight_bytes(std::int64_t blocks) const;
  [[nodiscard]] double logit_bytes(std::int64_t tokens) const;

  models::ModelSpec spec_;
  models::Placement placement_;
  double element_bytes_;
  double optimizer_bytes_each_;
  double all_parameters_ = 0;
  double parameters_ = 0;  // that are trained
  double largest_shard_ = 0;
  double model_bytes_ = 0;  // weights and gradients
  double slot_bytes_ = 0;
  double expanded_bytes_ = 0;     // of a frozen matrix, while a GEMM reads it
  double in_block_matrices_ = 0;  // that are trained
  double in_all_blocks_ = 0;      // activations for each token, as is the next
  double in_largest_block_ = 0;
  double muon_bytes_per_block_ = 0;
};

}  // namespace trainyard
