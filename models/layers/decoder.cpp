#include "models/layers/decoder.h"

#include <torch/csrc/autograd/variable.h>

#include "models/ops/recompute.h"

namespace trainyard::models {
namespace {

at::Tensor recompute(const std::shared_ptr<Block>& block, const at::Tensor& x, Pass pass,
                     bool keeps_attention) {
  if (keeps_attention) pass.attention_memo = std::make_shared<ops::AttentionResult>();
  const auto run = [block, pass](const at::Tensor& input, bool is_second_call) {
    Pass own = pass;
    own.only_for_backward = is_second_call;
    return block->forward(input, own);
  };
  return ops::recomputed(run, x);
}

}  // namespace

Decoder::Decoder(const Scope& scope) : dropout_(scope.spec.dropout) {
  const ModelSpec& spec = scope.spec;
  const TensorNames& names = spec.names;
  embedding_.scale = spec.embedding_scale;
  embedding_.tokens = declare_vocabulary(scope, names.token_embedding, ParameterRole::kEmbedding);
  if (spec.learns_positions) {
    embedding_.positions = declare(scope, {{names.position_embedding + ".weight",
                                            {spec.positions(), spec.width},
                                            ParameterRole::kEmbedding,
                                            {0, spec.initial.embeddings}}});
  }
  const auto list = register_module(names.blocks, std::make_shared<torch::nn::Module>("Blocks"));
  for (std::int64_t layer = 0; layer < spec.layers; ++layer) {
    const std::string name = std::to_string(layer);
    Scope of_block = scope.child(names.blocks).child(name);
    of_block.layer = layer;
    const std::optional<ops::RopeSpec>& rope = of_block.block().attention.rope;
    stages_.push_back({list->register_module(name, std::make_shared<Block>(of_block)),
                       rope ? table_for(*rope, spec.head_width()) : nullptr});
  }
  last_norm_ = add<Norm>(scope, names.last_norm, scope.block().norm, spec.width);
}

std::shared_ptr<ops::RopeTable> Decoder::table_for(const ops::RopeSpec& rope,
                                                   std::int64_t head_width) {
  for (const auto& table : rope_tables_) {
    if (table->spec() == rope) return table;
  }
  return rope_tables_.emplace_back(std::make_shared<ops::RopeTable>(rope, head_width));
}

void Decoder::reserve_positions(std::int64_t length) const {
  for (const auto& table : rope_tables_) table->reserve(length, embedding_.tokens.value.device());
}

at::Tensor Decoder::forward(ops::Backend backend, const Inputs& inputs, KvCache* cache,
                            const std::optional<Backward>& training, BucketHooks* hooks) const {
  const bool drops = training && inputs.dropout_keys.defined();
  Pass pass{.backend = backend,
            .segments = inputs.segments,
            .cache = cache,
            .dropout = {drops ? dropout_ : 0, inputs.dropout_keys, inputs.positions},
            .trains = training.has_value()};
  pass.segments.schedules = std::make_shared<ops::Segments::Schedules>();
  reserve_positions(cache == nullptr ? inputs.segments.longest : cache->capacity());

  // A bucket's gradients are final once backward has reached its input.
  std::size_t bucket = 0;
  const auto enter_next_bucket = [&](const at::Tensor& x) {
    if (hooks == nullptr) return;
    hooks->before_forward(++bucket);
    if (training) x.register_hook([=](const at::Tensor&) { hooks->after_backward(bucket); });
  };

  if (hooks != nullptr) hooks->before_forward(bucket);
  at::Tensor x = ops::embedding(backend, inputs.tokens, inputs.positions, embedding_);
  // The embedding is frozen. A leaf's hook would run before the block's other gradients are done.
  if (training && !x.requires_grad()) x = x.requires_grad_().alias();
  const Backward backward = training.value_or(Backward{});
  for (std::int64_t layer = 0; layer < std::ssize(stages_); ++layer) {
    const auto& [block, rope] = stages_[layer];
    pass.rope = rope ? rope->at(inputs.positions, inputs.segments) : ops::Rope{};
    enter_next_bucket(x);
    x = layer < backward.recomputed_blocks ? recompute(block, x, pass, backward.keeps_attention)
                                           : block->forward(x, pass);
  }
  enter_next_bucket(x);
  return ops::norm(backend, x, last_norm_->weights());
}

}  // namespace trainyard::models
