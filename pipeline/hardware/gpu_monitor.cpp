#include "pipeline/hardware/gpu_monitor.h"

#include <algorithm>
#include <condition_variable>
#include <utility>

namespace trainyard::hardware {

void SensorTotals::add(const nvml::Sensors& sensors, double span_seconds) {
  seconds += span_seconds;
  joules += sensors.watts.value_or(0) * span_seconds;
  most_watts = std::max(most_watts, sensors.watts);
  most_celsius = std::max(most_celsius, sensors.celsius);
  if (sensors.clock_mhz)
    least_clock_mhz = std::min(*sensors.clock_mhz, least_clock_mhz.value_or(*sensors.clock_mhz));
  if (sensors.by_power_limit) seconds_at_power_limit += span_seconds;
  if (sensors.by_heat) seconds_too_hot += span_seconds;
  if (sensors.by_power_supply) seconds_short_of_power += span_seconds;
}

GpuMonitor::GpuMonitor(const std::string& pci_bus_id) {
  const nvml::Card card(pci_bus_id);
  latest_ = card.sensors();
  reader_ = std::jthread([this, card](const std::stop_token& ending) {
    constexpr std::chrono::milliseconds kPause(250);
    std::condition_variable_any alarm;
    std::unique_lock lock(mutex_);
    while (!alarm.wait_for(lock, ending, kPause, [&] { return ending.stop_requested(); })) {
      lock.unlock();
      const nvml::Sensors sensors = card.sensors();
      lock.lock();
      const Clock::time_point now = Clock::now();
      totals_.add(std::exchange(latest_, sensors),
                  std::chrono::duration<double>(now - std::exchange(read_at_, now)).count());
    }
  });
}

SensorTotals GpuMonitor::totals() const {
  const std::scoped_lock lock(mutex_);
  SensorTotals until_now = totals_;
  until_now.add(latest_, std::chrono::duration<double>(Clock::now() - read_at_).count());
  return until_now;
}

}  // namespace trainyard::hardware
