#include <spdlog/spdlog.h>

#include "app/commands.h"
#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "pipeline/report/formats.h"
#include "pipeline/report/table.h"
#include "pipeline/sweep/adaptive_search.h"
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
                    std::size_t parallel, std::size_t to_propose) {
  report::Table table{{"trial", "status", "settings"}};
  Json trials = Json::array();
  for (const Trial* trial : chosen) {
    const std::string status = report::read_run(folder.run_dir(trial->id)).status;
    table.rows.push_back({trial->id, status, trial->describe()});
    trials.push_back({{"trial", trial->id}, {"status", status}, {"settings", trial->swept}});
  }
  Outcome outcome{{{"dir", folder.path()}, {"parallel", parallel}, {"trials", trials}},
                  fmt::format("{}\ntrials: {}, {} at a time, in {}\n", table.as_text(),
                              chosen.size(), parallel, shown(folder.path()))};
  if (to_propose == 0) return outcome;
  outcome.document["to_propose"] = to_propose;
  outcome.text +=
      fmt::format("combinations that tpe will propose as results come in: {}\n", to_propose);
  return outcome;
}

std::vector<const Trial*> choose(const SweepFlags& flags, const sweep::Trials& trials) {
  return flags.trial ? trials.named(*flags.trial) : trials.part(flags.part.value_or("1/1"));
}

std::vector<sweep::Slot> slots_for(const sweep::Trials& trials,
                                   const std::vector<const Trial*>& chosen) {
  const Config& config = trials.base();
  const auto resources = sweep::Resources::of_this_machine(config);
  return sweep::divide(resources, sweep::demand_of(trials, chosen, resources),
                       config.sweep.parallel, chosen.size());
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
  // The trials of an adaptive search are stand-ins until it has read its own.
  const bool is_adaptive = config.sweep.is_adaptive();
  std::vector<const Trial*> chosen =
      choose(is_adaptive ? SweepFlags{.part = flags.part} : flags, trials);
  const SweepFolder folder(config.sweep_dir());
  folder.check();
  const std::vector<sweep::Slot> slots = slots_for(trials, chosen);
  sweep::SweepCopies copies(config);
  if (!common.dry_run) copies.restore();
  std::optional<sweep::AdaptiveSearch> search;
  if (is_adaptive) {
    search.emplace(trials, /*will_propose=*/!common.dry_run && !flags.trial);
    chosen = choose(flags, trials);
  }
  const auto to_propose = [&] { return search && !flags.trial ? search->left() : 0; };
  if (common.dry_run) return list_trials(folder, chosen, slots.size(), to_propose());

  for (const Trial* trial : chosen) copies.adopt(trial->id);
  sweep::Agenda agenda(trials, chosen, *config.sweep.early_stop && !flags.trial);
  const std::vector<const Trial*> waiting = agenda.in_state(State::kWaiting);
  for (const Trial* trial : waiting) trials.prepare_data(*trial);
  const std::size_t to_come = trials.count_with(to_propose()) - trials.all().size();
  spdlog::info(
      "sweep: {} of {} trials have finished or diverged before; running the rest, {} at a time",
      chosen.size() - waiting.size(), chosen.size() + to_come, slots.size());
  trials.write_index(search ? search->left() : 0);
  copies.start();
  const auto extend = [&] {
    const auto added =
        to_propose() > 0 ? search.value().propose(agenda) : std::vector<const Trial*>();
    for (const Trial* trial : added) {
      agenda.add(*trial);
      copies.adopt(trial->id);
    }
    return !added.empty();
  };
  const bool is_complete = sweep::Pool(trials, agenda, slots, extend).run() && to_propose() == 0;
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
