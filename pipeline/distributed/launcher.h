#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "pipeline/distributed/membership.h"

namespace trainyard::distributed {

struct Launch {
  std::vector<std::string> arguments;  // for this same program
  int processes = 1;
  int restarts = 0;  // after a rank has died or hung
  std::chrono::duration<double> timeout{};
};

struct JobResult {
  int exit_code = 0;
  std::string output;  // rank 0's stdout
};

// Runs the ranks on this host, as torchrun would, and passes stop signals on to them. Throws if
// they end without a result.
JobResult launch(const Launch& launch);
// This host's part of a larger job, once: only the scheduler can restart all hosts.
JobResult launch_among(const Hosts& hosts, const Launch& launch);

}  // namespace trainyard::distributed
