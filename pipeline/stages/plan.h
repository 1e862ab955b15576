#pragma once

#include "pipeline/distributed/machine.h"
#include "pipeline/run/summary.h"
#include "pipeline/stages/experiment.h"

// What is stale, without writing anything.
namespace trainyard {

enum class Stage : std::uint8_t { kPrepare, kTrain, kEvaluate };

// The summary of a run that has finished or diverged: it has no more training to do.
std::optional<Summary> ended_training(const Experiment& experiment);
bool is_evaluated(const Config& config, const Summary& summary);

// The passes over the training text; empty until that is tokenized, and for examples.
std::optional<double> planned_epochs(Experiment& experiment);

// train.precision on this machine, with "auto" resolved.
std::string training_precision(Experiment& experiment, const distributed::Machine& machine);
bool overflows_fp16(Experiment& experiment);

// Refuses, before any data is prepared, what the machine or train.from rules out.
void check_training_can_start(Experiment& experiment, const distributed::Machine& machine);

// In GiB for each process. Refuses a model that could be trained here but not scored.
double forecast_final_scores(Experiment& experiment, const distributed::Machine& machine);

// What --dry-run prints. It reads all inputs, so it finds what is wrong with them.
// `machine` is null where the stages need none.
Json describe_plan(Experiment& experiment, const std::vector<Stage>& stages,
                   const distributed::Machine* machine);

}  // namespace trainyard
