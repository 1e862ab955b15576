#include "app/experiment_command.h"

#include "app/outcomes.h"
#include "pipeline/stages/run_copies.h"

namespace trainyard::app {
namespace {

Outcome plan(const ExperimentCommand& command, const Config& config,
             const distributed::Machine& machine, const std::string& mirrored) {
  Experiment experiment(config, command.restart, machine.group().member());
  if (mirrored.empty()) command.check(experiment);
  Json fields = describe_plan(experiment, command.stages, &machine);
  if (!mirrored.empty() && fields["stages"].contains("train"))
    fields["stages"]["train"] =
        (mirrored.ends_with("/model") ? "fetch " : "resume from ") + mirrored;
  return plan_outcome(fields);
}

}  // namespace

Outcome lead_experiment(const ExperimentCommand& command, const CommonFlags& common,
                        const Config& config, const distributed::Machine& machine) {
  distributed::Group& group = machine.group();
  RunCopies copies(config);
  // What a launcher's second attempt finds in the mirror is from its first.
  const bool starts_over = command.restart && !group.member().repeated;
  if (common.dry_run) return plan(command, config, machine, copies.plan(starts_over));

  copies.restore(starts_over);
  Experiment experiment(config, command.restart, group.member());
  command.check(experiment);
  experiment.on_writing = [&] { copies.start(); };
  const distributed::Scope last_chance =
      group.before_abandoning([&](const distributed::Verdict&) { copies.finish_in_a_hurry(); });
  try {
    const Outcome outcome = summary_outcome(command.work(experiment), experiment.folder().path());
    return failed_if(copies.finish(), outcome);
  } catch (const std::exception&) {
    copies.finish_in_a_hurry();
    throw;
  }
}

}  // namespace trainyard::app
