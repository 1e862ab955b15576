#pragma once

#include <string>

#include "pipeline/config/settings.h"
#include "pipeline/hardware/gpu.h"

namespace trainyard::hardware {

constexpr double kGiB = 1U << 30U;

// What one process has of its device's memory.
struct MemoryBudget {
  double tensor_bytes = 0;
  double other_bytes = 0;  // set aside for the driver and the libraries
  std::string limit;       // completes "but ... 11 GiB"
  double host_bytes = 0;   // for offloading
  int ranks_per_host = 0;  // if the job has several hosts, each with so many neighbouring ranks
};

// `sharers` counts the job's processes on the same host or GPU, this one included.
MemoryBudget host_budget(int sharers);
// For planning alone: a GPU of this size, on a host with all the memory that it takes.
MemoryBudget absent_gpu_budget(double bytes, bool uses_nccl);
// Also makes LibTorch keep to it.
MemoryBudget claim_gpu_budget(const RunSettings& settings, const Gpu& gpu, int sharers,
                              bool uses_nccl);

}  // namespace trainyard::hardware
