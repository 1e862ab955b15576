#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/stages/orders.h"
#include "pipeline/train/benchmark.h"

namespace trainyard::app {

Outcome bench_command(const Arguments& arguments) {
  const Config config(config_sources(arguments));
  warn_of_unused_overrides(config, {"run.seed",
                                    "run.device",
                                    "run.processes",
                                    "run.threads",
                                    "run.max_gpu_memory",
                                    "run.deterministic",
                                    "run.timeout",
                                    "run.restarts",
                                    "tokenizer.vocab_size",
                                    "tokenizer.path",
                                    "model.",
                                    "train.batch_size",
                                    "train.micro_batch_size",
                                    "train.recompute",
                                    "train.shard",
                                    "train.precision",
                                    "train.kernels",
                                    "train.cuda_graphs",
                                    "optimizer.name",
                                    "optimizer.clip_norm"});
  return run_as_job(arguments, config, [&](const hardware::Machine& machine) {
    if (!arguments.dry_run) give_order(machine.group(), Order::kBench);
    return plain_outcome(benchmark(config, machine, arguments.dry_run));
  });
}

}  // namespace trainyard::app
