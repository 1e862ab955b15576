#include <unistd.h>

#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/report/table.h"
#include "pipeline/stages/orders.h"
#include "pipeline/train/benchmark.h"

namespace trainyard::app {
namespace {

// Checked at once, since the trace comes last.
std::filesystem::path trace_file(const Arguments& arguments) {
  if (!arguments.profile) return {};
  namespace fs = std::filesystem;
  fs::path file = fs::weakly_canonical(fs::absolute(arguments.out.value_or("bench-trace.json")));
  if ((fs::exists(file) && !fs::is_regular_file(file)) || !fs::is_directory(file.parent_path()) ||
      access(file.parent_path().c_str(), W_OK) != 0) {
    throw std::invalid_argument(
        fmt::format("cannot write the trace to {}; give --out a regular file in a folder that "
                    "exists and is writable",
                    file.string()));
  }
  return file;
}

Outcome bench_outcome(const Json& result) {
  if (!result.contains("profile")) return plain_outcome(result);
  report::Table table{{"work", "calls", "ms", "percent", "gb_per_s", "tflops"}, {}};
  for (const Json& work : result["profile"]) {
    std::vector<Json>& row = table.rows.emplace_back();
    for (const std::string& field : table.header) row.push_back(work.at(field));
  }
  Json figures = result;
  figures.erase("profile");
  return {result, plain_outcome(figures).text + "\n" + table.as_text()};
}

}  // namespace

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
  const BenchOptions options{arguments.dry_run, arguments.profile, trace_file(arguments)};
  return run_as_job(arguments, config, [&](const hardware::Machine& machine) {
    if (!arguments.dry_run) give_order(machine.group(), Order::kBench, arguments.profile);
    return bench_outcome(benchmark(config, machine, options));
  });
}

}  // namespace trainyard::app
