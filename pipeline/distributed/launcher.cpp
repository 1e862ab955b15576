#include "pipeline/distributed/launcher.h"

#include <spdlog/spdlog.h>
#include <sysexits.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <random>
#include <thread>

#include "pipeline/distributed/verdict.h"
#include "pipeline/run/child_process.h"
#include "pipeline/run/stop_request.h"

namespace trainyard::distributed {
namespace {

using Clock = std::chrono::steady_clock;

Verdict::Kind kind_of_end(const ChildProcess& process) {
  if (process.exit_code() == EX_TEMPFAIL) return Verdict::Kind::kStopped;
  return process.exit_code() ? Verdict::Kind::kFailed : Verdict::Kind::kLost;
}

// The ranks of this host.
class Ranks {
 public:
  // `shared` are the variables that all get.
  Ranks(const Launch& launch, const Hosts& hosts, const ChildProcess::Variables& shared)
      : timeout_(launch.timeout) {
    for (int local = 0; local < launch.processes; ++local) {
      // CUDA_VISIBLE_DEVICES passes unchanged: each rank takes the GPU of its number.
      ChildProcess::Variables variables{
          {"RANK", std::to_string((hosts.index * launch.processes) + local)},
          {"LOCAL_RANK", std::to_string(local)},
          {"WORLD_SIZE", std::to_string(hosts.count * launch.processes)},
          {"LOCAL_WORLD_SIZE", std::to_string(launch.processes)},
          {kSecondsSpentVariable, std::to_string(time_spent().count())}};
      variables.insert(shared.begin(), shared.end());
      ranks_.emplace_back(launch.arguments, variables);
    }
  }

  // Until all have ended. `on_failure` hears of each that does not exit with 0.
  void supervise(const std::function<void(const Verdict&)>& on_failure) {
    while (!std::ranges::all_of(ranks_, &ChildProcess::has_ended)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      pass_on_signal();
      for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
        if (const std::optional<Verdict> verdict = look_after(rank)) on_failure(*verdict);
      }
    }
  }

  [[nodiscard]] const ChildProcess& first() const { return ranks_.front(); }

 private:
  void pass_on_signal() {
    if (signalled_ || stop_signal() == 0) return;
    signalled_ = true;
    for (const ChildProcess& rank : ranks_) rank.send(stop_signal());
  }

  std::optional<Verdict> look_after(std::size_t rank) {
    ChildProcess& process = ranks_[rank];
    if (process.has_ended()) return std::nullopt;
    process.poll();
    if (process.has_ended()) {
      if (!first_end_) first_end_ = Clock::now();
      if (process.exit_code() == 0) return std::nullopt;
      return Verdict{kind_of_end(process), fmt::format("rank {} {}", rank, process.describe_end())};
    }
    if (first_end_ && (process.is_suspended() || Clock::now() - *first_end_ > timeout_))
      process.send(SIGKILL);  // not sooner: rank 0 may be finishing a checkpoint
    return std::nullopt;
  }

  std::chrono::duration<double> timeout_;
  std::deque<ChildProcess> ranks_;
  bool signalled_ = false;
  std::optional<Clock::time_point> first_end_;
};

}  // namespace

JobResult launch(const Launch& launch) {
  const std::string job = fmt::format("{}{:08x}", kOurJobPrefix, std::random_device()());
  for (int number = 0;; ++number) {
    const StoreServer server(0, /*loopback_only=*/true);
    Store store({.address = "127.0.0.1", .port = server.port()}, launch.timeout);
    Ranks ranks(launch, {},
                {{"MASTER_ADDR", "127.0.0.1"},
                 {"MASTER_PORT", std::to_string(server.port())},
                 {"TORCHELASTIC_USE_AGENT_STORE", "True"},
                 {"TORCHELASTIC_RUN_ID", job},
                 {"TORCHELASTIC_RESTART_COUNT", std::to_string(number)}});
    // After an orderly end, as of a diverged run, nobody is listening any more.
    ranks.supervise([&](const Verdict& failure) { post_verdict(store, failure); });
    const std::optional<Verdict> verdict = posted_verdict(store);
    const std::optional<int> code = ranks.first().exit_code();
    const bool lost = verdict && verdict->kind == Verdict::Kind::kLost;
    if (code && (!lost || code == 0 || code == EX_TEMPFAIL)) {
      return {*code, ranks.first().output()};
    }
    if (!lost) throw std::runtime_error(verdict.value().message);
    if (stop_signal() != 0 || number == launch.restarts) {
      throw std::runtime_error(fmt::format(
          "{}; giving up after {} restart{} (run.restarts). The same command resumes the run",
          verdict->message, number, number == 1 ? "" : "s"));
    }
    spdlog::warn("{}; restart {} of {}", verdict->message, number + 1, launch.restarts);
  }
}

JobResult launch_among(const Hosts& hosts, const Launch& launch) {
  Ranks ranks(launch, hosts, {});
  ranks.supervise([](const Verdict& failure) {
    if (failure.kind == Verdict::Kind::kLost) spdlog::error("this host's {}", failure.message);
  });
  return {ranks.first().exit_code().value_or(EXIT_FAILURE), ranks.first().output()};
}

}  // namespace trainyard::distributed
