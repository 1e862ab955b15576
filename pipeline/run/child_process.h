#pragma once

#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace trainyard {

// A child process, with its stdout kept. It dies with this object, and with the
// thread that made it, even if that is killed.
class ChildProcess {
 public:
  using Variables = std::map<std::string, std::string>;

  // Runs the first argument in place of this program. What that starts dies with this object too.
  struct OtherProgram {
    int input = STDIN_FILENO;
    std::filesystem::path folder = ".";
  };

  // `variables` are added to this process's environment. `log` is a descriptor for its stderr.
  ChildProcess(const std::vector<std::string>& arguments, const Variables& variables,
               int log = STDERR_FILENO, const std::optional<OtherProgram>& other = {});
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  bool ends_within(std::chrono::duration<double> time);
  // Updates what the next four tell. It does not wait.
  void poll();
  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] bool is_suspended() const;
  // Empty while it runs, and if a signal ended it.
  [[nodiscard]] std::optional<int> exit_code() const;
  // As in "was killed by SIGKILL".
  [[nodiscard]] std::string describe_end() const;

  void send(int signal) const;
  [[nodiscard]] std::string output() const;

 private:
  int output_;
  bool leads_group_;
  pid_t id_ = -1;
  std::optional<int> status_;  // as from waitpid
};

}  // namespace trainyard
