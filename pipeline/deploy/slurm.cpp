#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/text/regex.h"
#include "pipeline/deploy/project.h"

namespace trainyard::deploy {
namespace {

struct Batch {
  std::string kind;
  std::string line;  // for srun
  std::int64_t nodes = 1;
  std::int64_t tasks_per_node = 1;
  std::int64_t cpus_per_task = 1;
  std::int64_t gpus = 0;  // of each node
  Words options;
  bool is_array = false;
};

std::string directives(const Project& project, const Batch& batch) {
  const DeploySettings& settings = project.config.deploy;
  Words options{fmt::format("--job-name={}-{}", project.name(), batch.kind),
                fmt::format("--nodes={}", batch.nodes),
                fmt::format("--ntasks-per-node={}", batch.tasks_per_node),
                fmt::format("--cpus-per-task={}", batch.cpus_per_task),
                fmt::format("--time={}", std::ceil((*settings.time_limit).count() / 60)),
                batch.is_array ? "--output=%x-%A_%a.log" : "--output=%x-%j.log",
                "--open-mode=append",
                "--requeue"};
  if (project.saves_checkpoints())
    options.push_back(fmt::format("--signal=USR1@{}", project.margin_seconds()));
  if (batch.gpus > 0) options.push_back(fmt::format("--gres=gpu:{}", batch.gpus));
  if (settings.memory.has_value())
    options.push_back(fmt::format("--mem={}M", std::ceil((*settings.memory).bytes / (1U << 20U))));
  if (settings.partition.has_value()) options.push_back("--partition=" + *settings.partition);
  if (settings.account.has_value()) options.push_back("--account=" + *settings.account);
  options.insert(options.end(), batch.options.begin(), batch.options.end());
  for (const std::string option : settings.options.value) {
    const std::size_t equals = option.find('=');
    options.push_back(
        equals == std::string::npos
            ? option
            : fmt::format("{}=\"{}\"", option.substr(0, equals), option.substr(equals + 1)));
  }
  return fmt::format("#SBATCH {}\n", fmt::join(options, "\n#SBATCH "));
}

std::string script(const Project& project, const Batch& batch) {
  std::string exports;
  for (const auto& [name, value] : project.environment())
    exports += fmt::format("export {}={}\n", name, shell_word(value));
  return fmt::format(R"(#!/bin/bash
{mark}{directives}
# Paths are relative to the project: where this was submitted, or else where it was written.
[[ -e {config} ]] || cd {root} || exit 2
{exports}
srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" {line}
code=$?

# 75 means saved but unfinished, as before the time limit, which --requeue alone does not cover.
if ((code == 75 && ${{SLURM_RESTART_COUNT:-0}} < 100)); then
  scontrol requeue "{id}"
fi
exit "$code"
)",
                     fmt::arg("mark", kMark), fmt::arg("directives", directives(project, batch)),
                     fmt::arg("config", shell_word(project.config_file)),
                     fmt::arg("root", shell_word(std::filesystem::current_path())),
                     fmt::arg("exports", exports), fmt::arg("line", batch.line),
                     fmt::arg("id", batch.is_array ? "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
                                                   : "$SLURM_JOB_ID"));
}

std::string crontab(const Project& project) {
  const NightlySettings& nightly = project.config.nightly;
  const std::string submit =
      fmt::format("cd {} && sbatch {}", shell_word(std::filesystem::current_path()),
                  shell_word(project.out / "nightly.sbatch"));
  if (submit.find_first_of("\n\r") != std::string::npos || submit.find("\\%") != std::string::npos)
    throw std::invalid_argument(
        "a crontab cannot hold the name of this folder or of --out; rename it");
  return fmt::format("{}{}{} {}\n", kMark,
                     nightly.time_zone.has_value() ? "CRON_TZ=" + *nightly.time_zone + "\n" : "",
                     (*nightly.schedule).as_cron(), data::replace_all(submit, "%", "\\%"));
}

}  // namespace

Files slurm_files(Project& project) {
  const DeploySettings& settings = project.config.deploy;
  const std::int64_t cpus = project.cpus_per_process();
  // Sweeps and the nightly start their own processes.
  const std::int64_t cpus_of_host = cpus * std::max<std::int64_t>(1, project.gpus());
  Files files;
  if (project.has_single_run()) {
    files["train.sbatch"] =
        script(project, {"train", shell_line(project.command("run")), *settings.hosts,
                         project.processes_per_host(), cpus, project.gpus()});
  }
  if (project.has_sweep()) {
    const std::int64_t jobs = project.sweep_jobs();
    files["sweep.sbatch"] =
        script(project, {.kind = "sweep",
                         .line = fmt::format(R"({} --part "$SLURM_ARRAY_TASK_ID/{}")",
                                             shell_line(project.command("sweep")), jobs),
                         .cpus_per_task = cpus_of_host,
                         .gpus = project.gpus(),
                         .options = {fmt::format("--array=1-{}%{}", jobs, *settings.parallel)},
                         .is_array = true});
  }
  if (project.has_nightly()) {
    // Scoring takes minutes on one GPU, and a whole node would wait longer than that in the queue.
    const bool needs_all = project.nightly_trains() || (*project.config.run.processes).has_value();
    const std::int64_t gpus =
        needs_all ? project.gpus() : std::min<std::int64_t>(project.gpus(), 1);
    files["nightly.sbatch"] =
        script(project, {.kind = "nightly",
                         .line = shell_line(project.command("nightly")) + R"( "$@")",
                         .cpus_per_task = needs_all ? cpus_of_host : cpus,
                         .gpus = gpus,
                         .options = {"--dependency=singleton"}});
    files["crontab"] = crontab(project);
  }
  return files;
}

}  // namespace trainyard::deploy
