#include "app/job.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>

#include "app/outcomes.h"
#include "app/worker.h"
#include "pipeline/config/toml_text.h"
#include "pipeline/distributed/launcher.h"
#include "pipeline/distributed/rpc.h"
#include "pipeline/run/console.h"
#include "pipeline/run/stop_request.h"

namespace trainyard::app {
namespace {

using distributed::Group;
using distributed::Membership;
using distributed::Verdict;
using Kind = Verdict::Kind;

// Our launcher tells of a lost rank itself. Under another, each host's log gets a failure's cause.
bool tells_user(const Membership& member, Kind kind) {
  if (member.launcher_is_ours) return member.rank == 0 && kind != Kind::kLost;
  return member.rank == 0 || kind == Kind::kLost || kind == Kind::kFailed;
}

// Without destructors: the main thread may be stuck, or still at work.
[[noreturn]] void leave(const Membership& member, const CommonFlags& common,
                        const Verdict& verdict) {
  hide_progress();
  Outcome outcome{
      {{"error", verdict.message}}, "", verdict.kind == Kind::kBadInput ? kBadInput : kFailed};
  if (verdict.kind == Kind::kStopped) {
    outcome = {{{"status", "interrupted"}, {"reason", verdict.message}}, "", kResumable};
  }
  if (!tells_user(member, verdict.kind)) {
    spdlog::debug("{}", verdict.message);
    std::_Exit(outcome.code);
  }
  if (verdict.kind == Kind::kStopped) {
    // The old run is moved aside only after the data is prepared, so until then the flag must stay.
    const bool restarts = std::ranges::count(common.words, "--restart") > 0;
    spdlog::info("{}. The same command goes on from here{}", verdict.message,
                 restarts ? "; if training has begun, leave out --restart" : "");
  } else {
    spdlog::error("{}", verdict.message);
  }
  std::_Exit(member.rank == 0 ? print(outcome, common.json) : outcome.code);
}

Outcome launch_ranks(const CommonFlags& common, const Config& config, int processes,
                     const distributed::Hosts& hosts) {
  if ((*config.run.processes).has_value()) {  // it counts those of all hosts
    if (processes % hosts.count != 0)
      config.run.processes.refuse(fmt::format("cannot be divided between {} hosts", hosts.count));
    processes /= hosts.count;
  }
  const distributed::Launch launch{common.words, processes, static_cast<int>(*config.run.restarts),
                                   *config.run.timeout};
  const distributed::JobResult result =
      hosts.count > 1 ? distributed::launch_among(hosts, launch) : distributed::launch(launch);
  return {nullptr, result.output, static_cast<ExitCode>(result.exit_code)};
}

// Ranks that disagreed would wait for each other at different places.
void require_same_settings(const Config& config, Group& group) {
  const RunSettings& run = config.run;
  Json own = Json::object();
  for (const AnySetting* setting : config.all()) {
    if (!setting->holds_paths()) own[setting->key] = setting->value;
  }
  for (const std::string& key : {run.device.key, run.processes.key, run.threads.key,
                                 run.max_gpu_memory.key, run.time_limit.key}) {
    own.erase(key);
  }
  const Json leaders = group.broadcast(own);
  for (const auto& [key, value] : own.items()) {
    if (value == leaders.value(key, Json())) continue;
    config.find(key)->refuse(
        fmt::format("is {} here, but not on rank 0; give all the same config", toml_value(value)));
  }
}

Outcome take_part(const Config& config, Group& group, bool is_dry_run, const Lead& lead) {
  const std::jthread watcher =
      watch_for_stop([&](const std::string& reason) { group.end({Kind::kStopped, reason}); });
  try {
    require_same_settings(config, group);
    const distributed::Machine machine(config, group, is_dry_run);
    if (!group.leads()) return {nullptr, "", static_cast<ExitCode>(serve_calls(config, machine))};
    Outcome outcome = lead(machine);
    distributed::call_workers(group, distributed::Procedure::kEnd, outcome.code);
    return outcome;
  } catch (const std::exception& error) {
    group.end(error);
  }
}

}  // namespace

Outcome run_as_job(const CommonFlags& common, const Config& config, const Lead& lead) {
  const Membership member = distributed::read_membership();
  const int processes = distributed::process_count(config, member);
  catch_stop_signals(/*second_interrupt_kills=*/member.launcher.empty());
  const auto hosts = member.launcher.empty() ? distributed::read_hosts() : distributed::Hosts();
  if ((processes > member.size || hosts.count > 1) && !common.dry_run)
    return launch_ranks(common, config, processes, hosts);

  if (member.rank > 0) log_only_errors();
  const auto abandon = [&](const Verdict& verdict) { leave(member, common, verdict); };
  std::jthread while_joining =
      watch_for_stop([&](const std::string& reason) { abandon({Kind::kStopped, reason}); });
  Group group(member, *config.run.timeout, abandon);
  while_joining = {};
  Outcome outcome = take_part(config, group, common.dry_run, lead);
  if (member.size == 1) return outcome;
  group.disband();
  std::_Exit(print(outcome, common.json));  // the backends' destructors would wait for peers
}

std::jthread exit_on_stop_signal(const CommonFlags& common) {
  catch_stop_signals(/*second_interrupt_kills=*/true);
  return watch_for_stop(
      [common](const std::string& reason) { leave({}, common, {Kind::kStopped, reason}); });
}

}  // namespace trainyard::app
