#include "pipeline/checkup/stress.h"

#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/checkup/load_trial.h"
#include "pipeline/stages/orders.h"

namespace trainyard::app {
namespace {

// Without a config, GPT-2: the published small one on a GPU, and a tiny one on a CPU.
std::vector<Source> sources_with_model(const Arguments& arguments) {
  std::vector<Source> sources = config_sources(arguments);
  if (!arguments.target.empty()) return sources;
  const bool on_gpu = *Config(sources).run.device != "cpu" && !hardware::visible_gpus().empty();
  sources.insert(sources.begin(),
                 {.assignments = {{"model.architecture", "gpt2", "stress"},
                                  {"model.size", on_gpu ? "small" : "tiny", "stress"},
                                  {"tokenizer.vocab_size", on_gpu ? 50257 : 8192, "stress"}}});
  return sources;
}

Seconds length_of_burn_in(const std::string& typed) {
  if (typed == "0") return {};
  if (const std::optional<Seconds> length = types::duration().parse(typed)) return *length;
  throw std::invalid_argument("--burn-in " + typed + ": must be a time such as 90s or 2h, or 0");
}

}  // namespace

Outcome stress_command(const Arguments& arguments) {
  const Config config(sources_with_model(arguments));
  const Seconds burn_in = length_of_burn_in(arguments.burn_in);
  if (arguments.is_worker) {
    return run_as_job(arguments, config, [&](const hardware::Machine& machine) {
      give_order(machine.group(), Order::kTryLoad, burn_in.count());
      return plain_outcome(checkup::try_load(config, machine, burn_in));
    });
  }
  warn_of_unused_overrides(
      config, {"run.seed", "run.device", "run.processes", "run.threads", "run.max_gpu_memory",
               "run.deterministic", "run.timeout", "tokenizer.vocab_size", "tokenizer.path",
               "model.", "train.recompute", "train.shard", "train.precision", "train.kernels",
               "train.cuda_graphs", "optimizer.name"});
  const std::jthread watcher = exit_on_stop_signal(arguments);
  checkup::Stress stress(config, worker_words("stress", arguments), burn_in);
  if (arguments.dry_run) return plain_outcome(stress.describe_plan());
  const Json result = stress.run();
  return {result, checkup::stress_as_text(result), result["status"] == "passed" ? kDone : kFailed};
}

}  // namespace trainyard::app
