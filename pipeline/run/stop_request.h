#pragma once

#include <chrono>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <thread>

// SIGTERM, SIGINT and SIGUSR1 ask for a stop. Training saves first; all else can end at once.
namespace trainyard {

sigset_t stop_signals();
// A process under a launcher gets one Ctrl-C twice, so only others may die of the second.
void catch_stop_signals(bool second_interrupt_kills);
// The one that has been caught, or 0.
int stop_signal();
std::string signal_name(int signal);

// Since the start of the process, or of torchrun, or of our launcher, which sets this variable.
std::chrono::duration<double> time_spent();
constexpr const char* kSecondsSpentVariable = "TRAINYARD_SECONDS_SPENT";

// While one exists, stopping is up to its owner, and no watcher acts.
class StopRequest {
 public:
  explicit StopRequest(std::optional<std::chrono::duration<double>> time_limit);
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest();

  // Above 0 once there is a reason to stop. A number, so that ranks can vote on it.
  [[nodiscard]] int cause() const;
  static std::string name_of(int cause);
  // The process is on its way out, so the watchers stay quiet for good.
  void grant() { granted_ = true; }

 private:
  std::optional<std::chrono::duration<double>> time_limit_;
  bool granted_ = false;
};

// Calls `stop` with the reason, on a thread of its own, soon after a signal.
[[nodiscard]] std::jthread watch_for_stop(std::function<void(const std::string&)> stop);

}  // namespace trainyard
