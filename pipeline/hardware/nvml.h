#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// What the driver's management library tells. Nothing here changes a setting, and whatever the
// driver or a container withholds is empty.
namespace trainyard::hardware::nvml {

struct Process {
  unsigned id = 0;  // in a container, the host's
  std::optional<std::int64_t> bytes;
};

struct Sensors {
  std::optional<double> watts;
  std::optional<int> celsius;
  std::optional<int> clock_mhz;
  // What holds the clock down.
  bool by_power_limit = false;
  bool by_heat = false;
  bool by_power_supply = false;
};

// As in "580.65.06".
std::string driver_version();

class Card {
 public:
  explicit Card(const std::string& pci_bus_id);

  [[nodiscard]] std::vector<Process> processes() const;
  [[nodiscard]] std::optional<std::int64_t> bytes_of_this_process() const;
  [[nodiscard]] std::optional<std::int64_t> free_bytes() const;
  [[nodiscard]] bool takes_one_process_only() const;
  // Since the driver was loaded.
  [[nodiscard]] std::optional<std::int64_t> uncorrected_memory_errors() const;
  [[nodiscard]] std::optional<double> power_limit_watts() const;
  [[nodiscard]] Sensors sensors() const;

 private:
  void* handle_ = nullptr;
};

}  // namespace trainyard::hardware::nvml
