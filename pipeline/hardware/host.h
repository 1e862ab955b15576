#pragma once

#include <filesystem>
#include <string>

// What the operating system says about this machine.
namespace trainyard::hardware {

// OMP_NUM_THREADS if it is set, else the physical cores within the affinity mask and CPU quota.
int default_threads();

std::string cpu_name();
double host_memory_bytes();

// Whether there is an NVIDIA GPU that CUDA_VISIBLE_DEVICES does not hide, usable or not.
bool nvidia_gpu_present(const std::filesystem::path& root = "/");

// Lets the process keep freed memory and hold a file open for each shard.
void tune_process();

}  // namespace trainyard::hardware
