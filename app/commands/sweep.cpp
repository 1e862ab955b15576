#include <spdlog/spdlog.h>

#include "app/commands.h"
#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "pipeline/report/formats.h"
#include "pipeline/report/table.h"
#include "pipeline/sweep/pool.h"
#include "pipeline/sweep/sweep_copies.h"

namespace trainyard::app {
namespace {

using sweep::Trial;
using State = sweep::Agenda::State;

struct SweepFlags {
  ConfigFlags config;
  std::optional<std::string> trial;
  std::optional<std::string> part;

  void declare(CLI::App& parser) {
    declare_config(parser, config);
    CLI::Option* named = parser.add_option("--trial", trial, "Run only these trials, to their end")
                             ->type_name("ID,...");
    parser.add_option("--part", part, "Run only every Nth trial, from the Ith")
        ->type_name("I/N")
        ->excludes(named);
  }
};

Outcome list_trials(const SweepFolder& folder, const std::vector<const Trial*>& chosen,
                    std::size_t parallel) {
  report::Table table{{"trial", "status", "settings"}};
  Json trials = Json::array();
  for (const Trial* trial : chosen) {
    const std::string status = report::read_run(folder.run_dir(trial->id)).status;
    table.rows.push_back({trial->id, status, trial->describe()});
    trials.push_back({{"trial", trial->id}, {"status", status}, {"settings", trial->swept}});
  }
  return {{{"dir", folder.path()}, {"parallel", parallel}, {"trials", trials}},
          fmt::format("{}\ntrials: {}, {} at a time, in {}\n", table.as_text(), chosen.size(),
                      parallel, shown(folder.path()))};
}

void write_index(const SweepFolder& folder, const sweep::Trials& trials) {
  std::vector<ListedTrial> listed;
  for (const Trial& trial : trials.all()) listed.push_back({trial.id, trial.group, trial.swept});
  folder.write_index(*trials.base().sweep.metric, listed);
}

Outcome rank(const SweepFolder& folder, const sweep::Trials& trials, ExitCode code) {
  const report::Ranking ranking(report::gather({folder.path()}));
  for (const Trial& trial : trials.all()) {
    // Afresh, as the project may have moved since the trial ran.
    if (ranking.best() != nullptr && ranking.best()->name == trial.id) trials.write_config(trial);
  }
  report::write_files(ranking, folder.path());
  if (code == kResumable)
    spdlog::info("some trials are unfinished. The same command goes on with them");
  Json document = report::as_json(ranking);
  document["dir"] = folder.path();
  return {document,
          fmt::format("\n{}\nResults are in {}; open report.html there\n", report::as_text(ranking),
                      shown(folder.path())),
          code};
}

Outcome execute_sweep(const SweepFlags& flags, const CommonFlags& common) {
  const std::jthread watcher = exit_on_stop_signal(common);
  sweep::Trials trials(config_sources(flags.config));
  const Config& config = trials.base();
  if (config.run.dir.from_command_line() && config.sweep.dir.has_value()) {
    config.run.dir.refuse("has no effect, as sweep.dir is set; use --set sweep.dir=PATH");
  }
  const std::vector<const Trial*> chosen =
      flags.trial ? trials.named(*flags.trial) : trials.part(flags.part.value_or("1/1"));
  const SweepFolder folder(config.sweep_dir());
  folder.check();
  const auto resources = sweep::Resources::of_this_machine(config);
  const std::vector<sweep::Slot> slots = sweep::divide(
      resources, sweep::demand_of(trials, chosen, resources), config.sweep.parallel, chosen.size());
  sweep::SweepCopies::Ids ids;
  for (const Trial* trial : chosen) ids.insert(trial->id);
  sweep::SweepCopies copies(config, ids);
  if (common.dry_run) return list_trials(folder, chosen, slots.size());

  copies.restore();
  sweep::Agenda agenda(trials, chosen, *config.sweep.early_stop && !flags.trial);
  const std::vector<const Trial*> waiting = agenda.in_state(State::kWaiting);
  for (const Trial* trial : waiting) trials.prepare_data(*trial);
  spdlog::info(
      "sweep: {} of {} trials have finished or diverged before; running the rest, {} at a time",
      chosen.size() - waiting.size(), chosen.size(), slots.size());
  write_index(folder, trials);
  copies.start();
  const bool is_complete = sweep::Pool(trials, agenda, slots).run();
  // Schedulers come back only after 75, so a failed trial waits until the others have had their
  // turn.
  const bool is_over = is_complete || *config.sweep.fail_fast;
  const bool has_failed = is_over && !agenda.in_state(State::kFailed).empty();
  copies.gather();
  const Outcome outcome = rank(folder, trials,
                               has_failed    ? kFailed
                               : is_complete ? kDone
                                             : kResumable);
  return failed_if(copies.finish(has_failed    ? Status::kFailed
                                 : is_complete ? Status::kFinished
                                               : Status::kInterrupted),
                   outcome);
}

}  // namespace

Command sweep_command() {
  return make_command("sweep", "Run a hyperparameter sweep, and rank its trials",
                      "sweep.toml --part 1/4", execute_sweep);
}

}  // namespace trainyard::app
