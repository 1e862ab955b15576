#include "pipeline/checkup/stress.h"

#include "app/commands.h"
#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "pipeline/checkup/load_trial.h"
#include "pipeline/distributed/rpc.h"

namespace trainyard::app {
namespace {

struct StressFlags {
  CheckupFlags checkup;
  std::string burn_in = "1m";

  void declare(CLI::App& parser) {
    checkup.declare(parser);
    parser
        .add_option("--burn-in", burn_in, "How long all GPUs then work at once; 0 for not at all")
        ->type_name("TIME")
        ->capture_default_str();
  }
};

// Without a config, GPT-2: the published small one on a GPU, and a tiny one on a CPU.
std::vector<Source> sources_with_model(const ConfigFlags& flags) {
  std::vector<Source> sources = config_sources(flags);
  if (!flags.path.empty()) return sources;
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

Outcome execute_stress(const StressFlags& flags, const CommonFlags& common) {
  const Config config(sources_with_model(flags.checkup.config));
  const Seconds burn_in = length_of_burn_in(flags.burn_in);
  if (flags.checkup.is_worker) {
    return run_as_job(common, config, [&](const distributed::Machine& machine) {
      distributed::call_workers(machine.group(), distributed::Procedure::kTryLoad, burn_in.count());
      return plain_outcome(checkup::try_load(config, machine, burn_in));
    });
  }
  warn_of_unused_overrides(
      config, {"run.seed", "run.device", "run.processes", "run.threads", "run.max_gpu_memory",
               "run.deterministic", "run.timeout", "tokenizer.vocab_size", "tokenizer.path",
               "model.", "train.recompute", "train.shard", "train.offload", "train.precision",
               "train.kernels", "train.cuda_graphs", "optimizer.name"});
  const std::jthread watcher = exit_on_stop_signal(common);
  checkup::Stress stress(config, flags.checkup.worker_words("stress"), burn_in);
  if (common.dry_run) return plain_outcome(stress.describe_plan());
  const Json result = stress.run();
  return {result, checkup::stress_as_text(result), result["status"] == "passed" ? kDone : kFailed};
}

}  // namespace

Command stress_command() {
  return make_command("stress", "Find the largest batch that each GPU holds, and burn them in",
                      "--burn-in 30m", execute_stress);
}

}  // namespace trainyard::app
