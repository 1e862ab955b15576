#include "models/ops/embedding.h"

#include "models/kernels/embedding.h"
#include "models/ops/function.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

at::Tensor reference(const at::Tensor& tokens, const Weight& table, const Weight& positions) {
  const at::Tensor x = at::embedding(table.tracked(), tokens);
  return positions.defined() ? x + positions.tracked() : x;
}

// Slower than our kernel, whose atomics add in an order that changes from run to run.
void add_gradients_in_order(const at::Tensor& tokens, const at::Tensor& dy,
                            const EmbeddingTables& tables) {
  const at::Tensor& table = tables.tokens.gradient;
  const at::Tensor in_fp32 = dy.to(at::kFloat);
  table.add_(at::embedding_dense_backward(in_fp32, tokens, table.size(0), /*padding_idx=*/-1,
                                          /*scale_grad_by_freq=*/false));
  if (tables.positions.defined()) tables.positions.gradient.add_(in_fp32.sum(0));
}

struct FusedEmbedding : torch::autograd::Function<FusedEmbedding> {
  // The table's value is an input only so that the output, and all that follows, has a gradient.
  static at::Tensor forward(Context* context, const at::Tensor& table_value,
                            const at::Tensor& tokens, const EmbeddingTables& tables) {
    at::Tensor y = table_value.new_empty({tokens.size(0), tokens.size(1), table_value.size(1)});
    const Span span("embedding", {y, y});  // as much is read as written
    kernels::embedding_forward(launch_for(y), extent_of(y), tokens.size(1),
                               pointer<std::int32_t>(tokens), pointer(table_value),
                               pointer(tables.positions.value), pointer(y));
    context->save_for_backward({tokens});
    stash(context, tables);
    return y;
  }

  static Tensors backward(Context* context, const Tensors& gradients) {
    const at::Tensor tokens = context->get_saved_variables()[0];
    const at::Tensor dy = gradients[0].contiguous();
    const auto tables = unstash<EmbeddingTables>(context);
    const Span span("embedding gradient", {dy});
    if (at::globalContext().deterministicAlgorithms()) {
      add_gradients_in_order(tokens, dy, tables);
    } else {
      kernels::embedding_backward(
          launch_for(dy), extent_of(dy), tokens.size(1), pointer<std::int32_t>(tokens), pointer(dy),
          pointer<float>(tables.tokens.gradient), pointer<float>(tables.positions.gradient));
    }
    return Tensors(3);
  }
};

Weight rows_of(const Weight& weight, std::int64_t first, std::int64_t count) {
  if (!weight.defined()) return {};
  return {weight.value.narrow(0, first, count),
          weight.gradient.defined() ? weight.gradient.narrow(0, first, count) : at::Tensor()};
}

}  // namespace

at::Tensor embedding(Backend backend, const at::Tensor& tokens, const EmbeddingTables& tables,
                     std::int64_t first_position) {
  TORCH_CHECK(tokens.dim() == 2 && tokens.scalar_type() == at::kInt,
              "embedding: tokens must be int32 [batch, length]");
  const Weight positions = rows_of(tables.positions, first_position, tokens.size(1));
  if (backend == Backend::kReference) return reference(tokens, tables.tokens, positions);
  return FusedEmbedding::apply(tables.tokens.value, tokens.contiguous(),
                               EmbeddingTables{tables.tokens, positions});
}

}  // namespace trainyard::ops
