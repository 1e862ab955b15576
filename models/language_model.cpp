#include "models/language_model.h"

#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/variable.h>

#include "models/ops/embedding.h"
#include "models/ops/recompute.h"
#include "models/registry.h"

namespace trainyard::models {

LanguageModel::LanguageModel(ModelSpec spec)
    : spec_(std::move(spec)), decoder_(architecture_of(spec_).assemble(spec_, table_)) {
  for (std::size_t index = 0; index < decoder_.blocks.size(); ++index) {
    register_module("block" + std::to_string(index), decoder_.blocks[index]);
  }
}

void LanguageModel::allocate(const Placement& placement, Purpose purpose,
                             std::optional<Range> owned) {
  table_.allocate(placement, purpose, owned);
  if (purpose == Purpose::kTraining) extend_rope(spec_.context);
}

void LanguageModel::extend_rope(std::int64_t positions) const {
  const std::int64_t present = rope_.defined() ? rope_.cos.size(0) : 0;
  if (decoder_.position_embedding != nullptr || positions <= present) return;
  rope_ = ops::Rope::make(std::max(positions, 2 * present), spec_.head_width(), spec_.rope_theta,
                          table_.placement().device, spec_.rope_scaling);
}

at::Tensor LanguageModel::hidden_states(const at::Tensor& tokens, layers::KvCache* cache,
                                        const std::optional<Backward>& training) const {
  const Backward backward = training.value_or(Backward{});
  const std::int64_t first = cache == nullptr ? 0 : cache->length();
  const std::int64_t length = tokens.size(1);
  TORCH_CHECK(first + length <= spec_.context, "more tokens than the context of ", spec_.context);
  extend_rope(first + length);
  const at::Tensor& keys = backward.dropout_keys;
  const layers::Pass pass{backend(),
                          rope_.window(first, length),
                          cache,
                          {keys.defined() ? spec_.dropout : 0, keys},
                          training.has_value()};

  // A layer's gradients are final once backward has reached its input.
  std::size_t bucket = 0;
  const auto entering_next_bucket = [&](const at::Tensor& x) {
    if (!backward.ready) return x;
    x.register_hook([ready = backward.ready, next = ++bucket](const at::Tensor&) { ready(next); });
    return x;
  };

  at::Tensor x = ops::embedding(
      backend(), tokens,
      {*decoder_.token_embedding, layers::or_absent(decoder_.position_embedding)}, first);
  for (const auto& block : decoder_.blocks) {
    const auto forward = [&block, pass](const at::Tensor& input) {
      return block->forward(input, pass);
    };
    entering_next_bucket(x);
    x = backward.recompute_blocks ? ops::recomputed(forward, x) : forward(x);
  }
  if (cache != nullptr) cache->advance(length);
  return ops::norm(backend(), entering_next_bucket(x), *decoder_.last_norm).normalized.tensor;
}

at::Tensor LanguageModel::accumulate_gradients(const at::Tensor& tokens, const at::Tensor& targets,
                                               const at::Tensor& scale,
                                               const Backward& backward) const {
  // Backward stays on this thread: with one device, autograd's own only adds hand-overs.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  const at::Tensor hidden = hidden_states(tokens, nullptr, backward);
  const ops::TokenLosses result =
      ops::head_cross_entropy(backend(), hidden, head(), targets, scale);
  hidden.backward(result.hidden_gradient);
  if (backward.ready) backward.ready(0);
  return result.losses;
}

at::Tensor LanguageModel::token_losses(const at::Tensor& tokens, const at::Tensor& targets) const {
  const at::NoGradGuard no_gradients;
  return ops::head_cross_entropy(backend(), hidden_states(tokens, nullptr), head(), targets).losses;
}

TargetScores LanguageModel::score_targets(const at::Tensor& tokens, const at::Tensor& places,
                                          const at::Tensor& targets) const {
  const at::NoGradGuard no_gradients;
  const at::Tensor hidden = hidden_states(tokens, nullptr).flatten(0, 1);
  const std::int64_t at_once = std::max<std::int64_t>(
      1, ops::logits_per_chunk(ops::Backend::kReference, hidden.device(), spec_.vocabulary) /
             spec_.vocabulary);
  std::vector<at::Tensor> logs;
  std::vector<at::Tensor> greedy;
  for (std::int64_t first = 0; first < places.numel(); first += at_once) {
    const at::Tensor wanted = targets.slice(0, first, first + at_once);
    const at::Tensor logits =
        ops::head_logits(hidden.index_select(0, places.slice(0, first, first + at_once)), head());
    logs.push_back(logits.log_softmax(1).gather(1, wanted.unsqueeze(1)).squeeze(1));
    greedy.push_back(logits.argmax(1).eq(wanted));
  }
  return {at::cat(logs), at::cat(greedy)};
}

at::Tensor LanguageModel::next_logits(const at::Tensor& tokens, layers::KvCache& cache) const {
  const at::NoGradGuard no_gradients;
  return ops::head_logits(hidden_states(tokens, &cache).select(1, -1), head());
}

double LanguageModel::training_flops_per_token() const {
  std::int64_t multiplied = spec_.vocabulary * spec_.width;
  for (const Parameter& parameter : table_.parameters()) {
    if (table_.is_block_matrix(parameter)) multiplied += parameter.size();
  }
  return 6.0 * static_cast<double>(multiplied + (spec_.layers * spec_.width * spec_.context));
}

}  // namespace trainyard::models
