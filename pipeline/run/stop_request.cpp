#include "pipeline/run/stop_request.h"

#include <atomic>
#include <csignal>
#include <cstring>

namespace trainyard {
namespace {

const auto process_start = std::chrono::steady_clock::now();
std::atomic<int> received_signal = 0;

void handle_with(void (*handler)(int)) {
  for (const int signal : {SIGTERM, SIGINT, SIGUSR1}) {
    struct sigaction action{};
    action.sa_handler = handler;
    action.sa_flags = static_cast<int>(SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0));
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace

StopRequest::StopRequest(std::optional<std::chrono::duration<double>> time_limit)
    : time_limit_(time_limit) {
  received_signal = 0;
  handle_with([](int signal) { received_signal = signal; });
}

StopRequest::~StopRequest() { handle_with(SIG_DFL); }

std::optional<std::string> StopRequest::reason() const {
  if (received_signal != 0) return std::string("SIG") + sigabbrev_np(received_signal);
  if (time_limit_ && std::chrono::steady_clock::now() - process_start >= *time_limit_) {
    return "run.time_limit";
  }
  return std::nullopt;
}

}  // namespace trainyard
