#include <unistd.h>

#include "app/commands.h"
#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "pipeline/distributed/rpc.h"
#include "pipeline/evaluate/generation_benchmark.h"
#include "pipeline/report/table.h"
#include "pipeline/train/benchmark.h"

namespace trainyard::app {
namespace {

struct BenchFlags {
  ConfigFlags config;
  bool profile = false;
  std::optional<std::string> out;
  bool generates = false;
  GenerationWorkload workload;

  void declare(CLI::App& parser) {
    declare_config(parser, config);
    CLI::Option* profiling = parser.add_flag(
        "--profile", profile, "Also show where the time goes, and write a trace for Perfetto");
    parser.add_option("--out", out, "For the trace; by default bench-trace.json")
        ->type_name("FILE")
        ->needs(profiling);
    CLI::Option* generating =
        parser.add_flag("--generate", generates, "Time generation in place of training")
            ->excludes(profiling);
    const auto add_count = [&](const char* flag, std::int64_t& count, const char* help) {
      parser.add_option(flag, count, help)
          ->check(CLI::Range(1, 1 << 20).description(""))
          ->capture_default_str()
          ->needs(generating);
    };
    add_count("--sequences", workload.sequences, "The number of random prompts");
    add_count("--prompt-tokens", workload.prompt_tokens, "The length of each");
    add_count("--new-tokens", workload.new_tokens, "The tokens to generate for each");
  }
};

// Checked at once, since the trace comes last.
std::filesystem::path trace_file(const BenchFlags& flags) {
  if (!flags.profile) return {};
  namespace fs = std::filesystem;
  fs::path file = fs::weakly_canonical(fs::absolute(flags.out.value_or("bench-trace.json")));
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

Outcome execute_bench(const BenchFlags& flags, const CommonFlags& common) {
  const Config config(config_sources(flags.config));
  if (flags.generates) {
    warn_of_unused_overrides(config, {"run.seed", "run.device", "run.threads", "run.max_gpu_memory",
                                      "run.deterministic", "tokenizer.vocab_size", "tokenizer.path",
                                      "model.", "train.kernels", "evaluate.precision"});
    return plain_outcome(
        benchmark_generation(config, distributed::Machine(config), flags.workload, common.dry_run));
  }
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
                                    "lora.",
                                    "train.batch_size",
                                    "train.micro_batch_size",
                                    "train.recompute",
                                    "train.shard",
                                    "train.offload",
                                    "train.precision",
                                    "train.kernels",
                                    "train.cuda_graphs",
                                    "optimizer.name",
                                    "optimizer.clip_norm"});
  const BenchOptions options{common.dry_run, flags.profile, trace_file(flags)};
  return run_as_job(common, config, [&](const distributed::Machine& machine) {
    if (!common.dry_run)
      distributed::call_workers(machine.group(), distributed::Procedure::kBench, flags.profile);
    return bench_outcome(benchmark(config, machine, options));
  });
}

}  // namespace

Command bench_command() {
  return make_command("bench", "Time the training step, or generation, on random tokens",
                      "configs/bench/gpt2-124m.toml --json", execute_bench);
}

}  // namespace trainyard::app
