#include <spdlog/spdlog.h>

#include "app/job.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/hardware/errors.h"
#include "pipeline/nightly/formats.h"
#include "pipeline/nightly/night.h"
#include "pipeline/nightly/webhook.h"

namespace trainyard::app {
namespace {

nightly::Invocation invocation_of(const Arguments& arguments, const Config& config) {
  const Arguments passed_on =
      without_overrides(arguments, {"nightly.", "deploy.", "sweep.", "run.dir", "run.time_limit"});
  return {config, resolve_path(std::filesystem::current_path(), arguments.target),
          command_line_sources(passed_on), override_words(passed_on)};
}

Outcome fire(const Arguments& arguments, const Config& config) {
  nightly::Night night(invocation_of(arguments, config), arguments.night, arguments.accept);
  if (arguments.dry_run) return plain_outcome(night.describe_plan());
  const nightly::History history = night.run();
  const nightly::NightlyFolder folder(config.nightly_dir());
  const Json document = nightly::as_json(folder, history.latest());
  return {document,
          fmt::format("\n{}\nResults are in {}; open report.html there\n",
                      nightly::spelled(folder, history, "text"), shown(folder.path())),
          document["status"] == "passed" ? kDone : kGateFailed};
}

}  // namespace

Outcome nightly_command(const Arguments& arguments) {
  const std::jthread watcher = exit_on_stop_signal(arguments);
  const Config config(config_sources(arguments));
  try {
    return fire(arguments, config);
  } catch (const nightly::Stopped& stop) {
    spdlog::info("{}. The same command goes on with this night", stop.what());
    return {{{"status", "interrupted"}, {"reason", stop.what()}}, "", kResumable};
  } catch (const std::exception& error) {
    // A night that cannot run must not look like a quiet one.
    const std::string cause = hardware::explain(error);
    if (!arguments.dry_run) {
      nightly::call_webhook(
          config.nightly, {{"status", "error"},
                           {"error", cause},
                           {"text", fmt::format("{}: the night could not run: {}",
                                                config.nightly_dir().filename().string(), cause)}});
    }
    throw;
  }
}

}  // namespace trainyard::app
