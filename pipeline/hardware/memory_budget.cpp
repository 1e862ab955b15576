#include "pipeline/hardware/memory_budget.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "pipeline/hardware/host.h"

namespace trainyard::hardware {
namespace {

// The least that is set aside, also where the driver does not tell what this process holds.
constexpr double kContextBytes = 0.6 * kGiB;
constexpr double kLibraryBytes = 0.4 * kGiB;  // kernels that are loaded later, and graphs
constexpr double kNcclBytes = 0.5 * kGiB;

}  // namespace

// Of all memory and not of what is free, so that a run on a CPU repeats.
MemoryBudget host_budget(int sharers) {
  return {host_memory_bytes() / sharers, 0,
          sharers == 1 ? "this machine has" : "its share of this machine is"};
}

MemoryBudget absent_gpu_budget(double bytes, bool uses_nccl) {
  const double other = kContextBytes + kLibraryBytes + (uses_nccl ? kNcclBytes : 0);
  return {bytes - other, other, "run.max_gpu_memory is", INFINITY};
}

MemoryBudget claim_gpu_budget(const RunSettings& settings, const Gpu& gpu, int sharers,
                              bool uses_nccl) {
  const auto total = static_cast<double>(gpu.memory_bytes);
  // A deterministic run's micro-batches must not depend on what happens to be free.
  const bool repeats = *settings.deterministic;
  const double context = std::max(kContextBytes + (uses_nccl ? kNcclBytes : 0),
                                  static_cast<double>(process_gpu_bytes().value_or(0)));
  MemoryBudget budget{.other_bytes = context + kLibraryBytes};
  const double free = std::min(total, static_cast<double>(free_gpu_bytes()) + (context * sharers));
  budget.tensor_bytes = ((repeats ? total : free) / sharers) - budget.other_bytes;
  budget.limit = sharers == 1 ? "the GPU's free memory is" : "its share of the GPU is";

  const auto lower_to = [&](double tensor_bytes, const char* limit) {
    if (tensor_bytes < budget.tensor_bytes) budget = {tensor_bytes, budget.other_bytes, limit};
  };
  lower_to(allowed_share_of_gpu() * total, "PYTORCH_CUDA_ALLOC_CONF leaves it");
  const Setting<MemoryAmount>& cap = settings.max_gpu_memory;
  if (cap.has_value()) {
    if ((*cap).out_of(total) <= budget.other_bytes) {
      cap.refuse(fmt::format("leaves nothing for the model, as CUDA itself takes up to {:.1f} GiB",
                             budget.other_bytes / kGiB));
    }
    lower_to((*cap).out_of(total) - budget.other_bytes, "run.max_gpu_memory is");
  }
  // Also without a cap: a plan that only just fits must leave the libraries their part.
  allow_share_of_gpu(std::max(0.0, budget.tensor_bytes / total));
  return budget;
}

}  // namespace trainyard::hardware
