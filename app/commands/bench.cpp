#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/train/benchmark.h"

namespace trainyard::app {

Outcome bench_command(const Arguments& arguments) {
  const Config config(config_sources(arguments));
  warn_of_unused_overrides(
      config, {"run.seed", "run.device", "run.threads", "tokenizer.vocab_size", "tokenizer.path",
               "model.", "train.batch_size", "train.micro_batch_size", "train.precision",
               "train.kernels", "train.cuda_graphs", "optimizer.name", "optimizer.clip_norm"});
  return plain_outcome(benchmark(config, arguments.dry_run));
}

}  // namespace trainyard::app
