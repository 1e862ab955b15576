#pragma once

#include <functional>

#include "pipeline/config/config.h"

namespace trainyard::checkup {

// The largest count from 1 to `most` that fits, or 0. It asks for no count twice, and unless the
// answer is `most`, it has seen the next one fail.
std::int64_t largest_that_fits(const std::function<bool(std::int64_t)>& fits, std::int64_t most);

// Loads each GPU alone and then all together, or else the CPU. Each load is a process of its own,
// so that it finds the memory as `train` would.
class Stress {
 public:
  // `worker` is the command that calls try_load(), with the user's settings.
  Stress(const Config& config, std::vector<std::string> worker, Seconds burn_in);

  [[nodiscard]] Json describe_plan() const;
  // docs/hardware.md describes the result.
  Json run();

 private:
  struct Stand {
    std::string name;
    int processes = 1;
    std::optional<std::string> gpu;  // for CUDA_VISIBLE_DEVICES; empty for all
    bool is_cpu = false;
  };

  Json search(const Stand& stand);
  Json burn_in(const Stand& stand, std::int64_t largest);
  [[nodiscard]] Json load(const Stand& stand, std::int64_t rows, Seconds burn_in) const;

  const Config& config_;
  std::vector<std::string> worker_;
  Seconds burn_in_;
  std::vector<Stand> stands_;  // the last one has all devices
  std::vector<std::string> failures_;
};

// What a burn-in's result says against the machine.
struct BurnInVerdict {
  explicit BurnInVerdict(const Json& burn_in);

  std::vector<std::string> failures;
  std::vector<std::string> warnings;
};

std::string stress_as_text(const Json& result);

}  // namespace trainyard::checkup
