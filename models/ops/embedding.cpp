#include "models/ops/embedding.h"

#include "models/kernels/embedding.h"
#include "models/ops/function.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

at::Tensor reference(const at::Tensor& tokens, const at::Tensor& positions,
                     const EmbeddingTables& tables) {
  const Weight& table = tables.tokens;
  at::Tensor x = table.is_compressed()
                     ? at::embedding(std::get<at::Tensor>(table.compressed.front()), tokens)
                           .to(table.value.scalar_type())
                     : at::embedding(table.tracked(), tokens);
  if (tables.scale != 1) x = x * tables.scale;
  if (!tables.positions.defined()) return x;
  return x + at::embedding(tables.positions.tracked(), positions);
}

// Slower than our kernel, whose atomics add in an order that changes from run to run.
void add_gradient_in_order(const Weight& table, const at::Tensor& indexes, const at::Tensor& dy,
                           double scale) {
  if (!table.gradient.defined()) return;
  table.gradient.add_(at::embedding_dense_backward(dy.to(at::kFloat), indexes, table.value.size(0),
                                                   /*padding_idx=*/-1,
                                                   /*scale_grad_by_freq=*/false),
                      scale);
}

struct FusedEmbedding : torch::autograd::Function<FusedEmbedding> {
  struct Kept {
    at::Tensor tokens;
    at::Tensor positions;
    EmbeddingTables tables;

    [[nodiscard]] kernels::Lookup lookup() const {
      return {pointer<std::int32_t>(tokens), pointer<std::int32_t>(positions),
              static_cast<float>(tables.scale)};
    }
  };

  // `trained` is an input only so that the output, and all that follows, has a gradient.
  static at::Tensor forward(Context* context, const at::Tensor& trained, const Kept& kept) {
    at::Tensor y = trained.new_empty({kept.tokens.numel(), trained.size(1)});
    const Span span("embedding", {y, y});  // as much is read as written
    kernels::embedding_forward(launch_for(y), extent_of(y), kept.lookup(),
                               pointer(kept.tables.tokens.value),
                               pointer(kept.tables.positions.value), pointer(y));
    stash(context, kept);
    return y;
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const at::Tensor dy = gradients[0].contiguous();
    const auto kept = unstash<Kept>(context);
    const EmbeddingTables& tables = kept.tables;
    const Span span("embedding gradient", {dy});
    if (at::globalContext().deterministicAlgorithms() || !tables.tokens.gradient.defined()) {
      add_gradient_in_order(tables.tokens, kept.tokens, dy, tables.scale);
      add_gradient_in_order(tables.positions, kept.positions, dy, 1);
    } else {
      kernels::embedding_backward(launch_for(dy), extent_of(dy), kept.lookup(), pointer(dy),
                                  pointer<float>(tables.tokens.gradient),
                                  pointer<float>(tables.positions.gradient));
    }
    return Tensors(2);
  }
};

}  // namespace

at::Tensor embedding(Backend backend, const at::Tensor& tokens, const at::Tensor& positions,
                     const EmbeddingTables& tables) {
  TORCH_CHECK(
      tokens.dim() == 1 && tokens.scalar_type() == at::kInt && positions.sizes() == tokens.sizes(),
      "embedding: tokens and positions must be int32 [count]");
  if (backend == Backend::kReference || tables.tokens.is_compressed())
    return reference(tokens, positions, tables);
  return FusedEmbedding::apply(
      (tables.positions.gradient.defined() ? tables.positions : tables.tokens).value,
      FusedEmbedding::Kept{tokens.contiguous(), positions.contiguous(), tables});
}

}  // namespace trainyard::ops
