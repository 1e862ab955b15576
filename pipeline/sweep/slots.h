#pragma once

#include "pipeline/hardware/gpu.h"
#include "pipeline/sweep/trials.h"

namespace trainyard::sweep {

// A trial's share of the machine.
struct Slot {
  std::optional<std::string> gpus;  // for CUDA_VISIBLE_DEVICES
  int trials_per_gpu = 1;
  int threads = 1;

  // What to pass to a trial with this config. It overrides nothing that the user has chosen.
  [[nodiscard]] std::vector<std::string> flags(const Config& config) const;
};

struct Resources {
  std::vector<std::string> gpus;  // as CUDA_VISIBLE_DEVICES names them
  hardware::Gpu smallest;
  int cores = 1;
  double host_bytes = 0;

  static Resources of_this_machine(const Config& config);
};

// The most that any trial takes.
struct Demand {
  int processes = 1;
  double bytes = 0;  // for each process: with its fastest memory plan, or its cap
  int threads = 1;   // for each process, at least
};

// Also refuses a trial that cannot fit this machine.
Demand demand_of(const Trials& trials, const std::vector<const Trial*>& chosen,
                 const Resources& resources);

// `trials` counts those that have ended too, so that a sweep resumes with the same threads.
std::vector<Slot> divide(const Resources& resources, const Demand& demand,
                         const WholeOrAuto& parallel, std::size_t trials);

}  // namespace trainyard::sweep
