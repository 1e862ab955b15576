#include "pipeline/run/child_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

#include "pipeline/run/stop_request.h"

namespace trainyard {
namespace {

std::vector<std::string> environment_with(const ChildProcess::Variables& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!variables.contains(std::string(text.substr(0, text.find('=')))))
      entries.emplace_back(text);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> for_exec(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& arguments, const Variables& variables,
                           int log, const std::optional<OtherProgram>& other)
    : output_(memfd_create("stdout", MFD_CLOEXEC)), leads_group_(other.has_value()) {
  std::vector<std::string> words = arguments;
  if (!other) words.insert(words.begin(), program_invocation_name);
  std::vector<std::string> entries = environment_with(variables);
  const std::vector<char*> word_pointers = for_exec(words);
  const std::vector<char*> entry_pointers = for_exec(entries);
  // By descriptor, so that a rebuild of the program does not change what a restart runs.
  static const int program = open("/proc/self/exe", O_PATH | O_CLOEXEC);
  const pid_t parent = getpid();

  // The child inherits the mask, so a stop signal waits until it has a handler.
  const sigset_t stops = stop_signals();
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &stops, &before);
  if (output_ >= 0) id_ = fork();
  if (id_ == 0) {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        dup2(output_, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0) {
      if (!other) {
        fexecve(program, word_pointers.data(), entry_pointers.data());
      } else if (setsid() > 0 && dup2(other->input, STDIN_FILENO) >= 0 &&
                 chdir(other->folder.c_str()) == 0) {
        pthread_sigmask(SIG_UNBLOCK, &stops, nullptr);
        execvpe(word_pointers[0], word_pointers.data(), entry_pointers.data());
      }
    }
    _exit(127);
  }
  const int cause = errno;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (id_ < 0) {
    close(output_);
    throw std::system_error(cause, std::generic_category(), "cannot start a process");
  }
}

ChildProcess::~ChildProcess() {
  if (!has_ended()) {
    if (leads_group_) kill(-id_, SIGKILL);
    send(SIGKILL);
    waitpid(id_, nullptr, 0);
  }
  close(output_);
}

bool ChildProcess::ends_within(std::chrono::duration<double> time) {
  for (const auto end = std::chrono::steady_clock::now() + time;
       !has_ended() && std::chrono::steady_clock::now() < end; poll())
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return has_ended();
}

void ChildProcess::poll() {
  int status = 0;
  if (!has_ended() && waitpid(id_, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0) status_ = status;
}

bool ChildProcess::has_ended() const {
  return status_ && (WIFEXITED(*status_) || WIFSIGNALED(*status_));
}

bool ChildProcess::is_suspended() const { return status_ && WIFSTOPPED(*status_); }

std::optional<int> ChildProcess::exit_code() const {
  return status_ && WIFEXITED(*status_) ? std::optional(WEXITSTATUS(*status_)) : std::nullopt;
}

std::string ChildProcess::describe_end() const {
  if (const std::optional<int> code = exit_code()) return fmt::format("exited with {}", *code);
  const int signal = WTERMSIG(status_.value());
  return fmt::format("was killed by {}{}", signal_name(signal),
                     signal == SIGKILL ? ", as happens when the host runs out of memory" : "");
}

void ChildProcess::send(int signal) const {
  if (!has_ended()) kill(id_, signal);
}

std::string ChildProcess::output() const {
  std::string text(std::max<off_t>(0, lseek(output_, 0, SEEK_END)), '\0');
  text.resize(std::max<ssize_t>(0, pread(output_, text.data(), text.size(), 0)));
  return text;
}

}  // namespace trainyard
