#include "pipeline/run/stop_request.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>

namespace trainyard {
namespace {

constexpr std::array kSignals{SIGTERM, SIGINT, SIGUSR1};
constexpr int kTimeLimit = 1000;  // no signal's number

const auto process_start = std::chrono::steady_clock::now();
std::atomic<int> caught_signal = 0;
std::atomic<int> requests = 0;

}  // namespace

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : kSignals) sigaddset(&signals, signal);
  return signals;
}

void catch_stop_signals(bool second_interrupt_kills) {
  for (const int signal : kSignals) {
    const bool only_once = signal == SIGINT && second_interrupt_kills;
    struct sigaction action{};
    action.sa_handler = [](int caught) { caught_signal = caught; };
    action.sa_flags = static_cast<int>(SA_RESTART | (only_once ? SA_RESETHAND : 0));
    sigaction(signal, &action, nullptr);
  }
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

int stop_signal() { return caught_signal; }

std::string signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return name == nullptr ? "signal " + std::to_string(signal) : std::string("SIG") + name;
}

std::chrono::duration<double> time_spent() {
  const char* earlier = std::getenv(kSecondsSpentVariable);
  return std::chrono::steady_clock::now() - process_start +
         std::chrono::duration<double>(earlier == nullptr ? 0 : std::strtod(earlier, nullptr));
}

StopRequest::StopRequest(std::optional<std::chrono::duration<double>> time_limit)
    : time_limit_(time_limit) {
  ++requests;
}

StopRequest::~StopRequest() {
  if (!granted_) --requests;
}

int StopRequest::cause() const {
  if (caught_signal != 0) return caught_signal;
  return time_limit_ && time_spent() >= *time_limit_ ? kTimeLimit : 0;
}

std::string StopRequest::name_of(int cause) {
  return "stopped by " + (cause == kTimeLimit ? "run.time_limit" : signal_name(cause));
}

std::jthread watch_for_stop(std::function<void(const std::string&)> stop) {
  return std::jthread([stop = std::move(stop)](const std::stop_token& ending) {
    while (caught_signal == 0 || requests > 0) {
      if (ending.stop_requested()) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    stop(StopRequest::name_of(caught_signal));
  });
}

}  // namespace trainyard
