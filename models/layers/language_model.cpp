#include "models/layers/language_model.h"

#include <c10/core/AutogradState.h>

#include "models/ops/attention.h"

namespace trainyard::models {

LanguageModel::LanguageModel(ModelSpec spec, const Placement& placement, Purpose purpose,
                             Shard shard)
    : spec_(std::move(spec)),
      store_(std::make_unique<ParameterStore>(layout_of(spec_), placement, purpose, shard)) {
  assemble({spec_, store_.get()});
  if (purpose == Purpose::kTraining) decoder_->reserve_positions(spec_.context);
}

LanguageModel::LanguageModel(ModelSpec spec, ParameterLayout& layout) : spec_(std::move(spec)) {
  assemble({spec_, &layout});
}

ParameterLayout LanguageModel::layout_of(const ModelSpec& spec) {
  ParameterLayout layout;
  const LanguageModel declared(spec, layout);
  return layout;
}

void LanguageModel::assemble(const Scope& scope) {
  decoder_ = add<Decoder>(scope, spec_.names.decoder);
  head_ = {spec_.tie_embeddings ? decoder_->token_embedding()
                                : declare_vocabulary(scope, spec_.names.head, ParameterRole::kHead),
           spec_.vocabulary};
}

at::Tensor LanguageModel::hidden_states(const Inputs& inputs, KvCache* cache,
                                        const std::optional<Backward>& training) const {
  TORCH_CHECK((cache == nullptr ? inputs.segments.longest : cache->longest()) <= spec_.context,
              "more tokens than the context of ", spec_.context);
  const auto forward = [&] {
    return decoder_->forward(placement().backend, inputs, cache, training, hooks_);
  };
  if (training || hooks_ == nullptr) return forward();
  hooks_->begin_inference();
  try {
    at::Tensor hidden = forward();
    hooks_->end_pass();
    return hidden;
  } catch (...) {
    hooks_->end_pass();  // the other ranks count on its collectives
    throw;
  }
}

at::Tensor LanguageModel::accumulate_gradients(const Inputs& inputs, const Targets& targets,
                                               const at::Tensor& scale, const Backward& backward,
                                               const TargetWeights& weigh) const {
  // Backward stays on this thread: with one device, autograd's own only adds hand-overs.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  const at::Tensor hidden = hidden_states(inputs, nullptr, backward);
  const auto run_head = [&](const at::Tensor& factor, const at::Tensor& weights) {
    return ops::head_cross_entropy(placement().backend, targets.gather(hidden.detach()), head_,
                                   targets.ids, factor, /*chunk_rows=*/0, weights);
  };
  const ops::TokenLosses result =
      run_head(scale, weigh ? weigh(run_head({}, {}).losses) : at::Tensor());
  hidden.backward(targets.scatter(result.hidden_gradient));
  store_->overwrite_in_next_pass(false);
  if (hooks_ != nullptr) hooks_->after_backward(0);
  return result.losses;
}

at::Tensor LanguageModel::token_losses(const Inputs& inputs, const Targets& targets) const {
  const at::NoGradGuard no_gradients;
  return ops::head_cross_entropy(placement().backend, targets.gather(hidden_states(inputs)), head_,
                                 targets.ids)
      .losses;
}

TargetScores LanguageModel::score_targets(const Inputs& inputs, const at::Tensor& places,
                                          const at::Tensor& targets) const {
  const at::NoGradGuard no_gradients;
  const at::Tensor hidden = hidden_states(inputs);
  const std::int64_t at_once = std::max<std::int64_t>(
      1, ops::logits_per_chunk(ops::Backend::kReference, hidden.device(), spec_.vocabulary) /
             spec_.vocabulary);
  std::vector<at::Tensor> logs;
  std::vector<at::Tensor> greedy;
  for (std::int64_t first = 0; first < places.numel(); first += at_once) {
    const at::Tensor wanted = targets.slice(0, first, first + at_once);
    const at::Tensor logits =
        ops::head_logits(hidden.index_select(0, places.slice(0, first, first + at_once)), head_);
    logs.push_back(logits.log_softmax(1).gather(1, wanted.unsqueeze(1)).squeeze(1));
    greedy.push_back(logits.argmax(1).eq(wanted));
  }
  return {at::cat(logs), at::cat(greedy)};
}

at::Tensor LanguageModel::next_logits(KvCache& cache, std::int64_t first_slot,
                                      std::span<const KvCache::Tokens> rows) const {
  return next_logits(cache, cache.extend(first_slot, rows, placement().device));
}

at::Tensor LanguageModel::next_logits(KvCache& cache, const Inputs& inputs) const {
  const at::NoGradGuard no_gradients;
  const at::Tensor hidden = hidden_states(inputs, &cache);
  if (inputs.segments.longest == 1) return ops::head_logits(hidden, head_);
  return ops::head_logits(hidden.index_select(0, inputs.segments.offsets.slice(0, 1) - 1), head_);
}

bool LanguageModel::has_same_keys(std::int64_t length, std::int64_t other_length) const {
  return std::ranges::none_of(spec_.blocks, [&](const BlockSpec& block) {
    const std::optional<ops::RopeSpec>& rope = block.attention.rope;
    return rope && rope->scaling == ops::RopeScaling::kLongRope &&
           (length > rope->original_context) != (other_length > rope->original_context);
  });
}

bool LanguageModel::can_capture_ragged_batches() const {
  const at::Tensor query = at::empty({16, spec_.heads, spec_.head_width()},
                                     at::dtype(placement().precision).device(placement().device));
  return ops::has_flash_attention(placement().backend, query.requires_grad_());
}

// Forward takes two operations for each weight of a GEMM, and backward four, or two if it is
// frozen. Attention is two GEMMs with the keys in place of weights.
double training_flops_per_token(const ModelSpec& spec) {
  const ParameterLayout layout = LanguageModel::layout_of(spec);
  const std::string head = spec.tie_embeddings ? spec.embedding_name() : spec.head_name();
  double multiplied = 0;
  for (const Parameter& parameter : layout.parameters()) {
    if (parameter.is_matrix_in_block() || parameter.name == head)
      multiplied += static_cast<double>(parameter.size()) * (parameter.trainable ? 1 : 2.0 / 3);
  }
  for (const BlockSpec& block : spec.blocks) {
    multiplied += 2 * static_cast<double>(spec.query_width()) *
                  ops::keys_per_query(spec.context, block.attention.window);
  }
  return 6 * multiplied;
}

}  // namespace trainyard::models
