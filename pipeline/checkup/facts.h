#pragma once

#include "pipeline/config/config.h"
#include "pipeline/hardware/gpu.h"
#include "pipeline/hardware/nvml.h"

// What `doctor` finds out, before any judgement.
namespace trainyard::checkup {

enum class Place : std::uint8_t { kBareMetal, kDocker, kKubernetes };

struct GpuFacts {
  hardware::Gpu gpu;
  std::string problem;  // why kernels do not run on it
  std::optional<std::int64_t> free_bytes;
  std::vector<hardware::nvml::Process> other_users;
  std::optional<std::int64_t> memory_errors;
  bool takes_one_process_only = false;
};

struct FolderFacts {
  std::filesystem::path path;
  bool is_writable = false;
  double free_bytes = 0;
  double needed_bytes = 0;  // 0 if unknown
};

struct Facts {
  Place place = Place::kBareMetal;
  std::string cpu;
  int threads = 0;
  double memory_bytes = 0;

  std::string device;        // run.device
  bool has_card = false;     // on the bus or in /dev, and not hidden by CUDA_VISIBLE_DEVICES
  std::string built_cuda;    // empty for a build without
  std::string driver_cuda;   // empty without the driver's library
  std::string driver;        // its version
  std::string cuda_problem;  // why CUDA shows no GPU
  std::optional<std::string> visible_devices;
  std::vector<GpuFacts> gpus;

  int processes = 1;  // that a run would have
  Json all_reduce;    // from try_all_reduce(), or with an "error"; null if it was not tried
  FolderFacts shared_memory;
  std::vector<FolderFacts> folders;
};

// `all_reduce_worker` is the command that calls try_all_reduce(); if it is empty, none is tried.
Facts gather_facts(const Config& config, const std::vector<std::string>& all_reduce_worker);

}  // namespace trainyard::checkup
