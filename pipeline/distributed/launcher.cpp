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

// One start of all ranks, with a store of its own.
class Attempt {
 public:
  Attempt(const Launch& launch, const std::string& job, int number)
      : launch_(launch), store_({.address = "127.0.0.1", .port = server_.port()}, launch.timeout) {
    for (int rank = 0; rank < launch.processes; ++rank) {
      // CUDA_VISIBLE_DEVICES passes unchanged: each rank takes the GPU of its number.
      ranks_.emplace_back(
          launch.arguments,
          ChildProcess::Variables{{"RANK", std::to_string(rank)},
                                  {"LOCAL_RANK", std::to_string(rank)},
                                  {"WORLD_SIZE", std::to_string(launch.processes)},
                                  {"LOCAL_WORLD_SIZE", std::to_string(launch.processes)},
                                  {"MASTER_ADDR", "127.0.0.1"},
                                  {"MASTER_PORT", std::to_string(server_.port())},
                                  {"TORCHELASTIC_USE_AGENT_STORE", "True"},
                                  {"TORCHELASTIC_RUN_ID", job},
                                  {"TORCHELASTIC_RESTART_COUNT", std::to_string(number)},
                                  {kSecondsSpentVariable, std::to_string(time_spent().count())}});
    }
  }

  void supervise() {
    while (!std::ranges::all_of(ranks_, &ChildProcess::has_ended)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      pass_on_signal();
      for (std::size_t rank = 0; rank < ranks_.size(); ++rank) look_after(rank);
    }
  }

  [[nodiscard]] std::optional<Verdict> verdict() { return posted_verdict(store_); }
  [[nodiscard]] const ChildProcess& leader() const { return ranks_.front(); }

 private:
  void pass_on_signal() {
    if (signalled_ || stop_signal() == 0) return;
    signalled_ = true;
    for (const ChildProcess& rank : ranks_) rank.send(stop_signal());
  }

  void look_after(std::size_t rank) {
    ChildProcess& process = ranks_[rank];
    if (process.has_ended()) return;
    process.poll();
    if (process.has_ended()) {
      if (!first_end_) first_end_ = Clock::now();
      if (process.exit_code() == 0) return;
      // After an orderly end, as of a diverged run, nobody is listening any more.
      post_verdict(store_,
                   {kind_of_end(process), fmt::format("rank {} {}", rank, process.describe_end())});
    } else if (first_end_ &&
               (process.is_suspended() || Clock::now() - *first_end_ > launch_.timeout)) {
      process.send(SIGKILL);  // not sooner: rank 0 may be finishing a checkpoint
    }
  }

  const Launch& launch_;
  StoreServer server_{0, /*loopback_only=*/true};
  Store store_;
  std::deque<ChildProcess> ranks_;
  bool signalled_ = false;
  std::optional<Clock::time_point> first_end_;
};

}  // namespace

JobResult launch(const Launch& launch) {
  const std::string job = fmt::format("{}{:08x}", kOurJobPrefix, std::random_device()());
  for (int number = 0;; ++number) {
    Attempt attempt(launch, job, number);
    attempt.supervise();
    const std::optional<Verdict> verdict = attempt.verdict();
    const std::optional<int> code = attempt.leader().exit_code();
    const bool lost = verdict && verdict->kind == Verdict::Kind::kLost;
    if (code && (!lost || code == 0 || code == EX_TEMPFAIL)) {
      return {*code, attempt.leader().output()};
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

}  // namespace trainyard::distributed
