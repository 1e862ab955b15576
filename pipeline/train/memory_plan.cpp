#include "pipeline/train/memory_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "pipeline/hardware/gpu.h"
#include "pipeline/hardware/host.h"

namespace trainyard {
namespace {

constexpr double kGiB = 1U << 30U;
constexpr std::int64_t kCpuTokens = 2048;     // more only pushes activations out of the caches
constexpr std::int64_t kGpuTokens = 1 << 16;  // more is no faster

std::int64_t rows_that_fit_gpu(const models::LanguageModel& model) {
  constexpr double kUsableShare = 0.85;  // the rest is for fragmentation and the libraries
  const models::ModelSpec& spec = model.spec();
  const models::Placement& placement = model.table().placement();
  const bool fused = placement.backend == ops::Backend::kFused;
  const auto element = static_cast<double>(at::elementSize(placement.precision));
  // What each block saves for backward, and two blocks' worth for backward's own tensors.
  const auto values_per_row = static_cast<double>(spec.context * (spec.layers + 2) *
                                                  ((8 * spec.width) + (3 * spec.ffn_width)));
  const double bytes_per_row = values_per_row * element * (fused ? 1 : 2.5);
  // Validation has logits of its own, outside the memory of the step's graph.
  const double bytes_per_logit = fused ? 2 * element : 16;

  // Logits grow with the rows until they fill a chunk.
  const double usable = kUsableShare * static_cast<double>(hardware::free_gpu_bytes());
  const double chunk = bytes_per_logit * static_cast<double>(ops::logits_per_chunk(
                                             placement.backend, placement.device));
  const double logits_per_row =
      bytes_per_logit * static_cast<double>(spec.context * spec.vocabulary);
  return static_cast<std::int64_t>(
      std::max((usable - chunk) / bytes_per_row, usable / (bytes_per_row + logits_per_row)));
}

}  // namespace

void check_state_fits(const models::LanguageModel& model, const models::Placement& placement) {
  const bool on_gpu = placement.device.is_cuda();
  const double needed =
      static_cast<double>(model.table().count()) * (placement.precision == at::kFloat ? 16 : 18);
  const double available =
      on_gpu ? static_cast<double>(hardware::free_gpu_bytes()) : hardware::host_memory_bytes();
  if (needed <= available) return;
  throw std::invalid_argument(fmt::format(
      "the model's weights, gradients and optimizer state need {:.1f} GiB, but {} {:.1f} GiB; "
      "lower "
      "model.size, model.layers or model.width",
      needed / kGiB, on_gpu ? "the GPU's free memory is" : "this machine has", available / kGiB));
}

std::int64_t choose_micro_batch_size(const models::LanguageModel& model, std::int64_t batch_size) {
  const std::int64_t context = model.spec().context;
  const std::int64_t most =
      std::max<std::int64_t>(1, model.table().placement().device.is_cuda()
                                    ? std::min(kGpuTokens / context, rows_that_fit_gpu(model))
                                    : kCpuTokens / context);
  const std::int64_t parts = (batch_size + most - 1) / most;
  return (batch_size + parts - 1) / parts;
}

}  // namespace trainyard
