#pragma once

#include "app/job.h"
#include "pipeline/stages/plan.h"

namespace trainyard::app {

// What run, train and evaluate each do with a config's run.
struct ExperimentCommand {
  std::vector<Stage> stages;
  bool restart = false;
  std::function<void(Experiment&)> check = [](Experiment&) {};  // also before a dry run
  std::function<Summary(Experiment&)> work;
};

// On rank 0. It fetches the run from its mirror first, and waits for its copies last.
Outcome lead_experiment(const ExperimentCommand& command, const CommonFlags& common,
                        const Config& config, const distributed::Machine& machine);

}  // namespace trainyard::app
