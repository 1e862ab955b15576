#pragma once

#include <exception>
#include <optional>
#include <string>

#include "pipeline/config/config.h"
#include "pipeline/hardware/gpu.h"

namespace trainyard::models {
struct Placement;
}

namespace trainyard::hardware {

// The device and threads that a config asks for, ready to use. What the machine cannot give
// throws std::invalid_argument: a GPU that is there but unusable never means the CPU.
class Machine {
 public:
  explicit Machine(const Config& config);

  [[nodiscard]] const std::optional<Gpu>& gpu() const { return gpu_; }
  [[nodiscard]] std::string device_name() const;
  [[nodiscard]] bool fused() const { return fused_; }

  // Resolves "auto" to the run's `earlier` precision where that runs well here, else to the
  // device's best. A run under way also gives up a precision that the GPU lacks.
  [[nodiscard]] std::string precision(const Text& setting, const std::string& earlier = "") const;
  [[nodiscard]] models::Placement placement(const std::string& precision) const;
  // Versions and hardware, for the manifest.
  [[nodiscard]] Json describe() const;

 private:
  int threads_;
  std::optional<Gpu> gpu_;
  bool fused_ = false;
};

int thread_count(const Config& config);

// One line for the user: without LibTorch's stack trace, and with the fix for a lack of memory.
std::string explain(const std::exception& error);

}  // namespace trainyard::hardware
