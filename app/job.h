#pragma once

#include <functional>
#include <thread>

#include "app/command.h"
#include "pipeline/distributed/machine.h"

// A command as a job of one process or many.
namespace trainyard::app {

using Lead = std::function<Outcome(const distributed::Machine&)>;

// Joins a launcher's job, or starts the processes that the config asks for. `lead` runs on rank 0
// alone. An error on any rank ends all, so it does not come back to the caller.
Outcome run_as_job(const CommonFlags& common, const Config& config, const Lead& lead);

// For work without ranks that has nothing to save: until the result goes, a stop exits with 75.
[[nodiscard]] std::jthread exit_on_stop_signal(const CommonFlags& common);

}  // namespace trainyard::app
