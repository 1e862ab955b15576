#include <spdlog/spdlog.h>

#include "app/commands.h"
#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "pipeline/hardware/errors.h"
#include "pipeline/nightly/formats.h"
#include "pipeline/nightly/night.h"
#include "pipeline/nightly/webhook.h"

namespace trainyard::app {
namespace {

struct NightlyFlags {
  ConfigFlags config;
  bool accept = false;
  std::optional<std::string> night;

  void declare(CLI::App& parser) {
    declare_config(parser, config);
    parser.add_flag("--accept", accept, "Make tonight's results the baseline");
    parser.add_option("--night", night, "Its name in the history; by default the date")
        ->type_name("NAME");
  }
};

nightly::Invocation invocation_of(const ConfigFlags& flags, const Config& config) {
  const Overrides passed_on =
      without_keys(flags.overrides,
                   {"nightly.", "deploy.", "sweep.", "run.dir", "run.mirror", "run.time_limit"});
  return {config, flags.resolved_path(), command_line_sources(passed_on),
          override_words(passed_on)};
}

Outcome describe(const nightly::History& history, const Config& config) {
  const nightly::NightlyFolder folder(config.nightly_dir());
  const Json document = nightly::as_json(folder, history.last_firing());
  return {document,
          fmt::format("\n{}\nResults are in {}; open report.html there\n",
                      nightly::as_text(history.last_firing()), shown(folder.path())),
          document["status"] == "passed" ? kDone : kGateFailed};
}

Outcome fire(const NightlyFlags& flags, const CommonFlags& common, const Config& config) {
  nightly::Night night(invocation_of(flags.config, config), flags.night, flags.accept);
  if (common.dry_run) return plain_outcome(night.describe_plan());
  Outcome outcome;
  try {
    outcome = describe(night.run(), config);
  } catch (const nightly::Stopped& stop) {
    spdlog::info("{}. The same command goes on with this night", stop.what());
    outcome = {{{"status", "interrupted"}, {"reason", stop.what()}}, "", kResumable};
  }
  return failed_if(night.finish_copy(), outcome);
}

Outcome execute_nightly(const NightlyFlags& flags, const CommonFlags& common) {
  const std::jthread watcher = exit_on_stop_signal(common);
  const Config config(config_sources(flags.config));
  try {
    return fire(flags, common, config);
  } catch (const std::exception& error) {
    // A night that cannot run must not look like a quiet one.
    const std::string cause = hardware::explain(error);
    if (!common.dry_run) {
      nightly::call_webhook(
          config.nightly, {{"status", "error"},
                           {"error", cause},
                           {"text", fmt::format("{}: the night could not run: {}",
                                                config.nightly_dir().filename().string(), cause)}});
    }
    throw;
  }
}

}  // namespace

Command nightly_command() {
  return make_command("nightly",
                      "Evaluate the models of [nightly], record them, and check the gates",
                      "experiment.toml --accept", execute_nightly);
}

}  // namespace trainyard::app
