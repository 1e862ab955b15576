#include "models/ops/cross_entropy.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "models/kernels/cross_entropy.h"
#include "models/ops/gemm.h"
#include "models/ops/hopper_gemm.h"
#include "models/ops/kernel_arguments.h"
#include "models/ops/materialize.h"
#include "models/ops/span.h"

namespace trainyard::ops {
namespace {

// Rows of the inputs and outputs. `hidden_gradient` is undefined when only scoring.
struct Chunk {
  at::Tensor hidden;
  at::Tensor targets;
  at::Tensor losses;
  at::Tensor hidden_gradient;
  at::Tensor weights;  // may be undefined

  void weigh(const at::Tensor& rows) const {
    if (weights.defined()) rows.mul_(weights.unsqueeze(1));
  }
};

void reference_chunk(const Chunk& chunk, const Head& head, const at::Tensor& scale) {
  const at::AutoGradMode differentiate(scale.defined());
  const at::Tensor hidden = chunk.hidden.detach().requires_grad_(scale.defined());
  const at::Tensor losses = at::cross_entropy_loss(
      head_logits(hidden, head), chunk.targets.to(at::kLong), {}, at::Reduction::None, kMasked);
  chunk.losses.copy_(losses.detach());
  if (!scale.defined()) return;
  ((chunk.weights.defined() ? losses * chunk.weights : losses).sum() * scale).backward();
  chunk.hidden_gradient.copy_(hidden.grad());
}

// Writes the losses. With a scale, their gradient replaces the logits.
void take_losses(const at::Tensor& logits, const Chunk& chunk, const Head& head,
                 const at::Tensor& scale) {
  const Span span("cross-entropy", {logits, scale.defined() ? logits : at::Tensor()});
  kernels::cross_entropy(launch_for(logits), extent_of(logits), head.vocabulary, pointer(logits),
                         pointer<std::int32_t>(chunk.targets), pointer<float>(scale),
                         pointer<float>(chunk.losses));
}

void fused_chunk(const Chunk& chunk, const Head& head, LinearGemms& gemms,
                 const at::Tensor& scale) {
  const auto [padded, width] = extent_of(head.weight.value);
  if (scale.defined() && fits_hopper_gemm(head.weight, padded, width)) {
    const LogitGradient gradient =
        logit_gradient(chunk.hidden, head, chunk.targets, scale, chunk.losses);
    chunk.weigh(gradient.scaled_hidden);
    chunk.weigh(gradient.factors);
    gemms
        .backward(gemms.input(gradient.scaled_hidden), gemms.gradient(gradient.unscaled),
                  chunk.hidden_gradient)
        .mul_(gradient.factors);
    return;
  }
  const Operand hidden = gemms.input(chunk.hidden);
  const at::Tensor logits = gemms.forward(hidden);
  take_losses(logits, chunk, head, scale);
  if (!scale.defined()) return;
  chunk.weigh(logits);
  gemms.backward(hidden, gemms.gradient(logits), chunk.hidden_gradient);
}

// Equal chunks in whole tiles of the GEMMs.
std::int64_t even_chunk_rows(std::int64_t rows, std::int64_t most) {
  constexpr std::int64_t kTile = 128;
  const std::int64_t chunks = (rows + most - 1) / most;
  return (rows + (chunks * kTile) - 1) / (chunks * kTile) * kTile;
}

}  // namespace

std::int64_t logits_per_chunk(Backend backend, at::Device device, std::int64_t vocabulary) {
  // Each chunk reads the whole head, and in training writes its gradient.
  constexpr std::int64_t kRowsWorthThat = 512;
  if (device.is_cpu()) return std::max(std::int64_t{1} << 22, kRowsWorthThat * vocabulary);
  return std::int64_t{1} << (backend == Backend::kFused ? 29 : 26);
}

at::Tensor head_logits(const at::Tensor& hidden, const Head& head) {
  if (head.weight.is_compressed())
    return compressed_gemm(hidden, head.weight).narrow(-1, 0, head.vocabulary).to(at::kFloat);
  return reference_gemm(hidden, head.weight.tracked().narrow(0, 0, head.vocabulary)).to(at::kFloat);
}

TokenLosses head_cross_entropy(Backend backend, const at::Tensor& hidden, const Head& head,
                               const at::Tensor& targets, const at::Tensor& scale,
                               std::int64_t chunk_rows, const at::Tensor& weights) {
  const auto [rows, width] = extent_of(hidden);
  const std::int64_t padded = head.weight.value.size(0);
  TORCH_CHECK(targets.numel() == rows && targets.scalar_type() == at::kInt,
              "head_cross_entropy: each row needs one int32 target");
  TORCH_CHECK(head.weight.value.size(1) == width && padded % kVocabularyMultiple == 0,
              "head_cross_entropy: input ", hidden.sizes(), ", weight ", head.weight.value.sizes());
  // The fused GEMM would need the whole head in the working type.
  if (head.weight.is_compressed()) backend = Backend::kReference;
  if (chunk_rows == 0) {
    const std::int64_t most = logits_per_chunk(backend, hidden.device(), padded) / padded;
    chunk_rows = even_chunk_rows(rows, std::max<std::int64_t>(most, 1));
  }

  const at::Tensor all_hidden = hidden.detach().contiguous().view({rows, width});
  const at::Tensor all_targets = targets.contiguous().view(rows);
  const at::Tensor all_weights = weights.defined() ? weights.flatten() : weights;
  const at::Tensor losses = at::empty({rows}, hidden.options().dtype(at::kFloat));
  const at::Tensor gradient = scale.defined() ? at::empty_like(all_hidden) : at::Tensor();
  LinearGemms gemms({head.weight, {}});
  for (std::int64_t first = 0; first < rows; first += chunk_rows) {
    const auto part = [&](const at::Tensor& all) {
      return all.defined() ? all.slice(0, first, first + chunk_rows) : all;
    };
    const Chunk chunk{part(all_hidden), part(all_targets), part(losses), part(gradient),
                      part(all_weights)};
    if (backend == Backend::kFused) {
      fused_chunk(chunk, head, gemms, scale);
    } else {
      reference_chunk(chunk, head, scale);
    }
  }
  return {losses.view(targets.sizes()), scale.defined() ? gradient.view(hidden.sizes()) : gradient};
}

}  // namespace trainyard::ops
