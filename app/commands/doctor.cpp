#include "app/commands.h"
#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "pipeline/checkup/all_reduce.h"
#include "pipeline/checkup/diagnosis.h"
#include "pipeline/distributed/rpc.h"

namespace trainyard::app {
namespace {

Outcome execute_doctor(const CheckupFlags& flags, const CommonFlags& common) {
  const Config config(config_sources(flags.config));
  if (flags.is_worker) {
    return run_as_job(common, config, [](const distributed::Machine& machine) {
      distributed::call_workers(machine.group(), distributed::Procedure::kTryAllReduce);
      return plain_outcome(checkup::try_all_reduce(machine));
    });
  }
  warn_of_unused_overrides(config, {"run.dir", "run.device", "run.processes", "run.threads",
                                    "run.timeout", "data.cache_dir", "tokenizer.vocab_size",
                                    "model.", "checkpoint.keep", "checkpoint.best"});
  const checkup::Diagnosis diagnosis(checkup::gather_facts(
      config, common.dry_run ? std::vector<std::string>() : flags.worker_words("doctor")));
  return {diagnosis.json(), diagnosis.text(),
          diagnosis.worst() == checkup::Health::kFailed ? kFailed : kDone};
}

}  // namespace

Command doctor_command() {
  return make_command("doctor", "Check whether this machine is fit to train", "experiment.toml",
                      execute_doctor);
}

}  // namespace trainyard::app
