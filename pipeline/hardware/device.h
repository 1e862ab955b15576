#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pipeline/config/config.h"
#include "pipeline/hardware/gpu.h"

// The device and threads of one process.
namespace trainyard::hardware {

constexpr int kFirstWithBf16 = 80;
constexpr int kFirstWithFastFp16 = 70;

// Opens the GPU that run.device asks for; empty for the CPU. A GPU that is there but unusable
// throws std::invalid_argument.
std::optional<Gpu> choose_gpu(const Text& device, int local_rank);
void make_gpu_deterministic();

// Those that run well on a GPU of that capability, the best first.
std::vector<std::string> precisions_of(int capability);
// For CUDA_VISIBLE_DEVICES, so that a child sees this one of ours alone.
std::string visible_name(const Gpu& gpu);

// For work that one process does while the others wait.
int thread_count(const Config& config);

}  // namespace trainyard::hardware
