#pragma once

#include <mutex>
#include <thread>

#include "pipeline/hardware/nvml.h"

namespace trainyard::hardware {

// A card's sensors over a span of time. They measure the whole card, whoever is using it.
struct SensorTotals {
  void add(const nvml::Sensors& sensors, double span_seconds);

  double seconds = 0;
  double joules = 0;
  std::optional<double> most_watts;
  std::optional<int> most_celsius;
  std::optional<int> least_clock_mhz;
  double seconds_at_power_limit = 0;
  double seconds_too_hot = 0;
  double seconds_short_of_power = 0;
};

// Reads them on a thread of its own, since a reading can take milliseconds.
class GpuMonitor {
 public:
  explicit GpuMonitor(const std::string& pci_bus_id);

  // Since the start.
  [[nodiscard]] SensorTotals totals() const;

 private:
  using Clock = std::chrono::steady_clock;

  mutable std::mutex mutex_;
  SensorTotals totals_;
  nvml::Sensors latest_;
  Clock::time_point read_at_ = Clock::now();
  std::jthread reader_;
};

}  // namespace trainyard::hardware
