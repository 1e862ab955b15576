#include "pipeline/train/memory_estimate.h"

#include <algorithm>
#include <numeric>

#include "models/kernels/hopper/attention.h"
#include "models/kernels/hopper/gemm.h"
#include "pipeline/train/offloading.h"

namespace trainyard {

MemoryEstimate::MemoryEstimate(models::ModelSpec spec, const models::Placement& placement,
                               int processes, bool muon)
    : spec_(std::move(spec)),
      placement_(placement),
      element_bytes_(static_cast<double>(at::elementSize(placement.precision))),
      optimizer_bytes_each_(placement.precision == at::kFloat ? 8 : 12) {
  const models::ParameterLayout layout = models::LanguageModel::layout_of(spec_);
  parameters_ = static_cast<double>(layout.size());
  all_parameters_ = static_cast<double>(layout.count());
  std::vector<double> by_bucket;
  for (const models::Range bucket : layout.buckets()) {
    by_bucket.push_back(layout.frozen_bytes(placement.precision, by_bucket.size()) +
                        (static_cast<double>(bucket.size) * (element_bytes_ + 4)));
  }
  expanded_bytes_ = element_bytes_ * static_cast<double>(layout.largest_expanded_matrix(
                                         placement.precision, folds_adapters()));
  for (const models::BlockSpec& block : spec_.blocks) {
    in_all_blocks_ += values_per_token(block);
    in_largest_block_ = std::max(in_largest_block_, values_per_token(block));
  }
  for (const models::Range shard : layout.shards(processes)) {
    largest_shard_ = std::max(largest_shard_, static_cast<double>(shard.size));
  }
  for (const models::Parameter& parameter : layout.parameters()) {
    if (!parameter.is_matrix_in_block()) continue;
    const auto size = static_cast<double>(parameter.size());
    if (!parameter.trainable) {
      if (placement.fp8) by_bucket[parameter.bucket] += 2 * size;  // the cast, and its transpose
      continue;
    }
    if (parameter.role == models::ParameterRole::kBlockMatrix) in_block_matrices_ += size;
    // Muon holds about four versions of one parameter.
    const double bytes = placement.precision == at::kBFloat16 ? 2 : 4;
    if (muon) muon_bytes_per_block_ = std::max(muon_bytes_per_block_, 4 * bytes * size);
  }
  model_bytes_ = std::reduce(by_bucket.begin(), by_bucket.end());
  slot_bytes_ = models::Slots::bytes_for(by_bucket);
}

bool MemoryEstimate::folds_adapters() const {
  return spec_.lora && placement_.backend == ops::Backend::kFused && !placement_.fp8 &&
         spec_.lora->dropout == 0 && placement_.precision != at::kFloat &&
         kernels::is_foldable_rank(spec_.lora->rank);
}

double MemoryEstimate::owned_parameters(const models::Shard& shard) const {
  return shard.of_weights || shard.count == 1 ? parameters_ / shard.count : largest_shard_;
}

double MemoryEstimate::optimizer_bytes(const models::Shard& shard) const {
  return owned_parameters(shard) * optimizer_bytes_each_;
}

double MemoryEstimate::state_bytes(const models::Shard& shard) const {
  return (shard.of_weights ? (model_bytes_ / shard.count) + slot_bytes_ : model_bytes_) +
         (shard.offloaded
              ? OffloadedState::device_bytes(owned_parameters(shard), optimizer_bytes_each_)
              : optimizer_bytes(shard));
}

double MemoryEstimate::pass_bytes(std::int64_t at_once, const models::Backward& backward,
                                  const models::Shard& shard) const {
  const auto tokens = static_cast<double>(at_once);
  const auto layers = static_cast<double>(spec_.layers);
  const auto width = static_cast<double>(spec_.width);
  // The recomputed blocks come first, so by their turn the others have freed their activations.
  const std::int64_t whole = std::max<std::int64_t>(spec_.layers - backward.recomputed_blocks, 1);
  const std::int64_t in_recomputed =
      spec_.width + (backward.keeps_attention ? spec_.query_width() : 0);
  const double in_blocks = static_cast<double>(backward.recomputed_blocks * in_recomputed) +
                           std::min(static_cast<double>(whole) * in_largest_block_, in_all_blocks_);
  const double around_head = 3 * width;
  const double in_backward = (3 * static_cast<double>(spec_.ffn_width)) + (4 * width);
  const double in_pass =
      activation_bytes(tokens * (in_blocks + around_head)) + fp8_weight_bytes(whole) +
      std::max(logit_bytes(at_once), activation_bytes(tokens * in_backward) + expanded_bytes_);
  const double in_update = muon_bytes_per_block_ * (shard.of_weights ? 1 : layers);
  // Only an update that is a CUDA graph too can use the memory of the passes.
  return shard.offloaded ? in_pass + in_update : std::max(in_pass, in_update);
}

double MemoryEstimate::recomputed_work(const models::Backward& backward) const {
  return (backward.keeps_attention ? 0.2 : 0.25) * static_cast<double>(backward.recomputed_blocks) /
         static_cast<double>(spec_.layers);
}

bool MemoryEstimate::can_keep_attention() const {
  return placement_.has_hopper_kernels && placement_.precision == at::kBFloat16 &&
         kernels::hopper::fits_attention(spec_.head_width());
}

// At every micro-batch size.
bool MemoryEstimate::mlp_fits_hopper_gemms() const {
  return placement_.has_hopper_kernels && placement_.precision == at::kBFloat16 &&
         (!spec_.lora || folds_adapters()) &&
         spec_.ffn_width % kernels::hopper::kColumnMultiple == 0 &&
         (!placement_.fp8 || spec_.context % kernels::hopper::kFp8RowMultiple == 0);
}

// Backward keeps their transposes.
double MemoryEstimate::fp8_weight_bytes(std::int64_t blocks) const {
  return placement_.fp8
             ? in_block_matrices_ * static_cast<double>(blocks) / static_cast<double>(spec_.layers)
             : 0;
}

double MemoryEstimate::scoring_bytes() const {
  return activation_bytes(static_cast<double>(spec_.context) * in_largest_block_) +
         std::max(logit_bytes(spec_.context), expanded_bytes_);
}

// What a block keeps for backward: the input of each norm, the queries, keys and values, the
// attention's output, the MLP before its activation, and the inputs of the GEMMs. In FP8 those are
// half the size, and the attention's output is there twice, unless they are kept for adapters.
double MemoryEstimate::values_per_token(const models::BlockSpec& block) const {
  const bool gated = ops::is_gated(block.mlp.activation);
  const bool in_hopper_gemms = mlp_fits_hopper_gemms() && (!gated || !block.mlp.bias);
  // Those can make a gated activation's result again, and in FP8 they keep less of its input.
  const bool makes_again = in_hopper_gemms && gated && !placement_.fp8;
  const std::int64_t before_activation =
      spec_.ffn_width * kernels::hopper::saved_bytes(gated, in_hopper_gemms && placement_.fp8) /
      16;  // the bytes of 8 values in bf16
  const std::int64_t inputs = (2 * spec_.width) + (makes_again ? 0 : spec_.ffn_width);
  const std::int64_t norms = block.norm_place == models::NormPlace::kBeforeAndAfter ? 4 : 2;
  const std::int64_t before_qk_norms =
      block.attention.qk_norm == models::QkNorm::kNone ? 0 : spec_.query_width() + spec_.kv_width();
  return static_cast<double>(
      (norms * spec_.width) + before_qk_norms + (2 * (spec_.query_width() + spec_.kv_width())) +
      before_activation +
      (placement_.fp8 && !spec_.lora ? (inputs + spec_.query_width()) / 2 : inputs));
}

// The reference keeps about as many intermediate results again.
double MemoryEstimate::activation_bytes(double values) const {
  return values * element_bytes_ * (placement_.backend == ops::Backend::kFused ? 1 : 2);
}

double MemoryEstimate::logit_bytes(std::int64_t tokens) const {
  const std::int64_t logits =
      std::min(tokens * spec_.vocabulary,
               ops::logits_per_chunk(placement_.backend, placement_.device, spec_.vocabulary));
  return static_cast<double>(logits) *
         (placement_.backend == ops::Backend::kFused ? element_bytes_ : 16);
}

}  // namespace trainyard
