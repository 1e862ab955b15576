#pragma once

#include <filesystem>
#include <span>
#include <string>

// What the operating system says about this machine.
namespace trainyard::hardware {

// OMP_NUM_THREADS if the user has set it, else a share of the physical cores within the affinity
// mask and the CPU quota. The counts are of processes, this one included.
int default_threads(int on_same_cores = 1, int on_same_host = 1);
// Equal for processes that may use the same cores.
std::string allowed_cpus();

std::string cpu_name();
// Both within the limits that a container, Slurm or systemd has set.
double host_memory_bytes(const std::filesystem::path& root = "/");
double available_host_bytes(const std::filesystem::path& root = "/");

double peak_resident_bytes();

// Whether there is an NVIDIA GPU that CUDA_VISIBLE_DEVICES does not hide, usable or not.
bool nvidia_gpu_present(const std::filesystem::path& root = "/");

// Writes zeros, so that the system backs the memory now, with huge pages if it has them.
void make_resident(std::span<std::byte> memory);

// Lets the process keep freed memory and hold a file open for each shard.
void tune_process();

}  // namespace trainyard::hardware
