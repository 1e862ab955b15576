#include "pipeline/sweep/pool.h"

#include <spdlog/spdlog.h>
#include <sysexits.h>

#include "pipeline/config/toml_text.h"
#include "pipeline/report/table.h"
#include "pipeline/run/console.h"
#include "pipeline/run/metrics_log.h"
#include "pipeline/run/provenance.h"
#include "pipeline/run/subcommand.h"
#include "pipeline/sweep/sweep_copies.h"

namespace trainyard::sweep {
namespace {

using State = Agenda::State;
using namespace std::chrono_literals;

constexpr int kBadInput = 2;

}  // namespace

Pool::Pool(const Trials& trials, Agenda& agenda, std::vector<Slot> slots,
           std::function<bool()> extend)
    : trials_(trials),
      config_(trials.base()),
      agenda_(agenda),
      extend_(std::move(extend)),
      folder_(config_.sweep_dir()),
      free_slots_(slots.rbegin(), slots.rend()) {}

bool Pool::run() {
  const Setting<Seconds>& time_limit = config_.run.time_limit;
  StopRequest stop(time_limit.has_value() ? std::optional(*time_limit) : std::nullopt);
  stop.grant();  // the report is still to be written
  fill_slots();
  for (int tick = 0; !running_.empty(); ++tick) {
    if (tick % 50 == 0) show_table();
    std::this_thread::sleep_for(5ms);
    if (stop.cause() != 0) stop_all(StopRequest::name_of(stop.cause()));
    if (collect()) fill_slots();
  }
  show_live("");
  if (!agenda_.in_state(State::kSetAside).empty() || agenda_.take()) return false;
  agenda_.mark_pruned();
  return true;
}

void Pool::fill_slots() {
  while (!stopping_ && !free_slots_.empty()) {
    const std::optional<Task> task = agenda_.take();
    if (!task && extend_()) continue;
    if (!task) return;
    data::FileLock lock(folder_.lock_file(task->trial->id));
    if (!lock.try_lock()) {
      spdlog::info("{} skipped, as another sweep is running it", task->trial->id);
      agenda_.end(*task, State::kSetAside);
    } else if (agenda_.confirm(*task)) {
      start(running_.emplace_back(*task, free_slots_.back(), std::move(lock)));
      free_slots_.pop_back();
    }
  }
}

void Pool::start(Launch& launch) const {
  const Trial& trial = *launch.task.trial;
  const Config config = trials_.config_of(trial);
  trials_.write_config(trial);
  std::vector<std::string> arguments{"run", folder_.config_file(trial.id), "--json",
                                     "--checkpoint-dir", folder_.run_dir(trial.id)};
  Slot slot = launch.slot;
  if (!slot.gpus) slot.threads = agenda_.threads_of(launch.task, slot.threads);
  std::ranges::copy(slot.flags(config), std::back_inserter(arguments));
  if (const std::string mirror = mirror_of_trial(config_, trial.id); !mirror.empty())
    arguments.push_back("--set=run.mirror=" + toml_value(mirror));
  if (launch.task.pause_at)
    arguments.push_back(fmt::format("--set=train.pause_at={}", *launch.task.pause_at));

  ChildProcess::Variables variables = without_launcher();
  variables[kConfigFolderVariable] = config_folder(config_);
  if (launch.slot.gpus) variables["CUDA_VISIBLE_DEVICES"] = *launch.slot.gpus;
  launch.process.emplace(arguments, variables,
                         data::File::for_appending(folder_.log_file(trial.id)).descriptor());
  spdlog::info(
      "{} {}{}: {}", trial.id,
      std::filesystem::exists(folder_.run_dir(trial.id) / "checkpoints") ? "resumes" : "starts",
      launch.slot.gpus ? " on GPU " + *launch.slot.gpus : "", trial.describe());
}

bool Pool::collect() {
  return running_.remove_if([&](Launch& launch) {
    ChildProcess& process = launch.process.value();
    process.poll();
    if (!process.has_ended()) return false;
    judge(launch);
    free_slots_.push_back(launch.slot);
    return true;
  }) > 0;
}

void Pool::judge(const Launch& launch) {
  const Task& task = launch.task;
  const SubcommandResult ended(launch.process.value());
  Json result = ended.document;
  const std::string status = result.value("status", "");
  const std::string reason = result.value("reason", "");
  const std::string metric = *config_.sweep.metric;
  const std::string score = metric + " " + report::cell_text(result["metrics"][metric]);

  if (status == "finished") {
    agenda_.end(task, State::kFinished);
    spdlog::info("{} finished: {}", task.trial->id, score);
  } else if (status == "diverged") {
    agenda_.end(task, State::kDiverged);
    spdlog::warn("{} diverged: {}", task.trial->id, reason);
  } else if (reason == kPausedReason) {
    agenda_.pause(task, result["metrics"]);
    spdlog::info("{} paused at step {}: {}", task.trial->id, result["step"].dump(), score);
  } else if (ended.exit_code == EX_TEMPFAIL) {
    agenda_.end(task, State::kSetAside);
    spdlog::info("{} interrupted: {}", task.trial->id, reason);
  } else {
    retry_or_fail(launch, ended.failure);
  }
}

void Pool::retry_or_fail(const Launch& launch, const std::string& reason) {
  const std::string& id = launch.task.trial->id;
  const bool is_hopeless = launch.process.value().exit_code() == kBadInput;
  if (!is_hopeless && ++crashes_[id] <= *config_.sweep.retries) {
    spdlog::warn("{} crashed: {}; retry {} of {}", id, reason, crashes_[id],
                 *config_.sweep.retries);
    agenda_.end(launch.task, State::kWaiting, reason);
    return;
  }
  spdlog::error("{} failed: {} (see {})", id, reason, shown(folder_.log_file(id)));
  agenda_.end(launch.task, State::kFailed, reason);
  if (*config_.sweep.fail_fast) stop_all("sweep.fail_fast is set");
}

void Pool::stop_all(const std::string& reason) {
  if (std::exchange(stopping_, true)) return;
  spdlog::info("{}; the running trials save their checkpoints", reason);
  // Not SIGINT: the terminal has sent them one, and a second would kill them.
  for (const Launch& launch : running_) launch.process.value().send(SIGTERM);
}

void Pool::show_table() const {
  report::Table table{{"trial", "step", "loss", "tokens/s", "settings"}};
  for (const Launch& launch : running_) {
    const Trial& trial = *launch.task.trial;
    const std::vector<Json> lines = read_metrics(folder_.run_dir(trial.id), 2048);
    Json last = lines.empty() ? Json::object() : lines.back();
    table.rows.push_back(
        {trial.id, last["step"], last["train.loss"], last["train.tokens_per_s"], trial.describe()});
  }
  const auto count = [&](State state) { return agenda_.in_state(state).size(); };
  show_live(fmt::format(
      "\n{} running, {} waiting, {} finished, {} diverged, {} failed, after {}\n{}",
      running_.size(), count(State::kWaiting), count(State::kFinished), count(State::kDiverged),
      count(State::kFailed), clock_time(time_spent().count()), table.as_text()));
}

}  // namespace trainyard::sweep
