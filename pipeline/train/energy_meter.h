#pragma once

#include "pipeline/distributed/machine.h"
#include "pipeline/hardware/gpu_monitor.h"

namespace trainyard {

// What all GPUs of a job draw, each counted once. All ranks make the same calls.
class EnergyMeter {
 public:
  struct Reading {
    double joules = 0;  // 0 on a CPU, and where the driver does not tell
    double seconds = 0;
  };

  explicit EnergyMeter(const distributed::Machine& machine);

  // Since the start.
  [[nodiscard]] Reading read() const;

 private:
  const distributed::Machine& machine_;
  std::optional<hardware::GpuMonitor> monitor_;
};

}  // namespace trainyard
