#pragma once

#include <functional>

#include "models/kernels/matmul.h"
#include "models/ops/fp8_scales.h"
#include "models/parameters/frozen_weights.h"

namespace trainyard::models {

enum class Purpose : std::uint8_t { kTraining, kInference };

// The tensors of a layout, which all start as zeros. The trainable parameters lie in flat buffers:
// the working weights that the ops read, and for training the fp32 master weights and gradients.
//
// With sharded weights all these buffers hold only the rank's pieces, and the ops read and write
// Slots, which somebody must fill and empty in time.
class ParameterStore {
 public:
  using Fill = std::function<void(const Parameter&, const ops::StoredRows& destination)>;

  ParameterStore(ParameterLayout layout, const Placement& placement, Purpose purpose,
                 Shard shard = {});
  ParameterStore(const ParameterStore&) = delete;  // its weights point to its autotuner
  ParameterStore& operator=(const ParameterStore&) = delete;

  // The stack that starts with the parameter of this name, as ops take it.
  [[nodiscard]] const ops::Weight& weight(const std::string& name) const {
    return weights_.at(name);
  }
  // As torch.nn would have it: a view of the master weights where this rank's device has them,
  // with the gradient as its grad(), and shaped as files hold it.
  [[nodiscard]] at::Tensor as_module_parameter(const std::string& name) const;

  // Between steps: has each parameter that this rank needs written, a bucket at a time.
  void fill(const Fill& write);
  void initialize(std::uint64_t seed);
  // The same for another buffer like the master weights, such as a moment.
  void fill_state(const at::Tensor& owned, const Fill& write) const;
  void clear_gradient() const;
  // Whether the first pass after an update overwrites this stack's gradient, so that the update
  // need not clear it. That holds for the matrices whose gradient is a single fused GEMM.
  [[nodiscard]] bool overwrites_gradient(const Parameter& stack) const {
    return gradient_factors_.defined() && stack.role == ParameterRole::kBlockMatrix;
  }
  // Says whether the next pass does so. It is a flag on the device, so one graph serves both cases.
  void overwrite_in_next_pass(bool overwrites) const;

  [[nodiscard]] const ParameterLayout& layout() const { return layout_; }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  [[nodiscard]] const Shard& shard() const { return shard_; }
  [[nodiscard]] const Ownership& owned() const { return owned_; }
  [[nodiscard]] const FrozenWeights& frozen() const { return frozen_; }
  // Of the owned part, in fp32. In fp32 and for inference it is a view of the working copy.
  [[nodiscard]] const at::Tensor& master() const { return master_; }
  [[nodiscard]] const at::Tensor& working() const { return working_; }
  [[nodiscard]] const at::Tensor& gradient() const { return gradient_; }
  // Of one of those two.
  [[nodiscard]] at::Tensor owned_part_of(const at::Tensor& flat) const;
  // Where the ops find a bucket.
  [[nodiscard]] const at::Tensor& whole_working(std::size_t bucket) const {
    return whole_working_.at(bucket);
  }
  [[nodiscard]] const at::Tensor& whole_gradient(std::size_t bucket) const {
    return whole_gradient_.at(bucket);
  }
  [[nodiscard]] const std::optional<ops::Fp8Scales>& fp8_scales() const { return fp8_scales_; }
  [[nodiscard]] kernels::GemmAutotuner& autotuner() { return autotuner_; }

 private:
  [[nodiscard]] std::vector<at::Tensor> whole_buckets_of(const at::Tensor& flat) const;
  [[nodiscard]] at::Tensor in_bucket(const Parameter& parameter,
                                     const std::vector<at::Tensor>& buckets) const;

  ParameterLayout layout_;
  Placement placement_;
  Shard shard_;
  Ownership owned_;
  FrozenWeights frozen_;
  at::Tensor working_;
  at::Tensor master_;
  at::Tensor gradient_;
  at::Tensor gradient_factors_;
  std::vector<at::Tensor> whole_working_;  // by bucket
  std::vector<at::Tensor> whole_gradient_;
  std::optional<ops::Fp8Scales> fp8_scales_;
  kernels::GemmAutotuner autotuner_;
  std::map<std::string, ops::Weight> weights_;
};

}  // namespace trainyard::models
