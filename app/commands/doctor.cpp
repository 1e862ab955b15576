#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/checkup/all_reduce.h"
#include "pipeline/checkup/diagnosis.h"
#include "pipeline/stages/orders.h"

namespace trainyard::app {

Outcome doctor_command(const Arguments& arguments) {
  const Config config(config_sources(arguments));
  if (arguments.is_worker) {
    return run_as_job(arguments, config, [](const hardware::Machine& machine) {
      give_order(machine.group(), Order::kTryAllReduce);
      return plain_outcome(checkup::try_all_reduce(machine));
    });
  }
  warn_of_unused_overrides(config, {"run.dir", "run.device", "run.processes", "run.threads",
                                    "run.timeout", "data.cache_dir", "tokenizer.vocab_size",
                                    "model.", "checkpoint.keep", "checkpoint.best"});
  const checkup::Diagnosis diagnosis(checkup::gather_facts(
      config, arguments.dry_run ? std::vector<std::string>() : worker_words("doctor", arguments)));
  return {diagnosis.json(), diagnosis.text(),
          diagnosis.worst() == checkup::Health::kFailed ? kFailed : kDone};
}

}  // namespace trainyard::app
