#include "pipeline/run/stop_request.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>

namespace trainyard {
namespace {

constexpr std::array kSignals{SIGTERM, SIGINT, SIGUSR1};
constexpr int kTimeLimit = 1000;  // no signal's number

const auto process_start = std::chrono::steady_clock::now();
std::atomic<int> caught_signal = 0;
std::atomic<int> requests = 0;

// In seconds since the host's boot: the 20th field after the program's name.
double start_of(pid_t process) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string field;
  for (int count = 0; count < 20; ++count) fields >> field;
  return std::strtod(field.c_str(), nullptr) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

// A restart must not give a job its time limit anew.
double seconds_in_launcher() {
  if (const char* told = std::getenv(kSecondsSpentVariable)) return std::strtod(told, nullptr);
  const double torchrun =
      std::getenv("TORCHELASTIC_MAX_RESTARTS") == nullptr ? 0 : start_of(getppid());
  return torchrun > 0 ? start_of(getpid()) - torchrun : 0;
}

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
  static const std::chrono::duration<double> earlier(seconds_in_launcher());
  return std::chrono::steady_clock::now() - process_start + earlier;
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
