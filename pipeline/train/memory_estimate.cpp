#include "pipeline/train/memory_estimate.h"

#include <algorithm>

#include "models/registry.h"

namespace trainyard {

MemoryEstimate::MemoryEstimate(models::ModelSpec spec, const models::Placement& placement,
                               int processes)
    : spec_(std::move(spec)),
      placement_(placement),
      element_bytes_(static_cast<double>(at::elementSize(placement.precision))) {
  const models::LanguageModel model(spec_);
  parameters_ = static_cast<double>(model.table().size());
  for (const models::Range shard : model.table().shards(processes)) {
    largest_shard_ = std::max(largest_shard_, static_cast<double>(shard.size));
  }
}

double MemoryEstimate::state_bytes(bool sharded) const {
  const double master_and_moments = placement_.precision == at::kFloat ? 8 : 12;
  return (parameters_ * (element_bytes_ + 4)) +
         ((sharded ? largest_shard_ : parameters_) * master_and_moments);
}

double MemoryEstimate::pass_bytes(std::int64_t rows, bool recompute) const {
  const auto tokens = static_cast<double>(rows * spec_.context);
  const auto layers = static_cast<double>(spec_.layers);
  const auto width = static_cast<double>(spec_.width);
  const double in_blocks = recompute ? (layers * width) + values_per_block_and_token()
                                     : layers * values_per_block_and_token();
  const double around_head = 3 * width;
  const double in_backward = (3 * static_cast<double>(spec_.ffn_width)) + (4 * width);
  return activation_bytes(tokens * (in_blocks + around_head)) +
         std::max(logit_bytes(rows), activation_bytes(tokens * in_backward));
}

double MemoryEstimate::scoring_bytes() const {
  return activation_bytes(static_cast<double>(spec_.context) * values_per_block_and_token()) +
         logit_bytes(1);
}

// Two residuals, two norms' outputs, the queries, keys and values, the attention's output, and the
// feed-forward layer before and after its activation.
double MemoryEstimate::values_per_block_and_token() const {
  const std::int64_t feed_forward = models::architecture_of(spec_).gates_feed_forward ? 3 : 2;
  return static_cast<double>((4 * spec_.width) + (2 * (spec_.query_width() + spec_.kv_width())) +
                             (feed_forward * spec_.ffn_width));
}

// The reference keeps about as many intermediate results again.
double MemoryEstimate::activation_bytes(double values) const {
  return values * element_bytes_ * (placement_.backend == ops::Backend::kFused ? 1 : 2);
}

double MemoryEstimate::logit_bytes(std::int64_t rows) const {
  const std::int64_t logits =
      std::min(rows * spec_.context * spec_.vocabulary,
               ops::logits_per_chunk(placement_.backend, placement_.device, spec_.vocabulary));
  return static_cast<double>(logits) *
         (placement_.backend == ops::Backend::kFused ? element_bytes_ : 16);
}

}  // namespace trainyard
