#include "pipeline/run/console.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <sstream>

namespace trainyard {
namespace {

using namespace std::chrono_literals;

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

winsize terminal_size() {
  winsize size{};
  const bool known =
      ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0;
  return known ? size : winsize{.ws_row = 24, .ws_col = 80};
}

class Console : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void show_bar(std::string bar) {
    const std::scoped_lock lock(mutex_);
    if (shows_bars_) write("", std::move(bar));
  }

  void hide_bars() {
    const std::scoped_lock lock(mutex_);
    write("", "");
    shows_bars_ = false;
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    std::string_view severity;
    if (message.level == spdlog::level::warn) severity = "warning: ";
    if (message.level >= spdlog::level::err) severity = "error: ";
    write(fmt::format("{}{}\n", severity, message.payload), bar_);
  }
  void flush_() override {}

  void write(const std::string& lines, std::string bar) {
    const auto above = std::ranges::count(bar_, '\n');
    const std::string erase = above == 0 ? "\r\x1B[K" : fmt::format("\r\x1B[{}A\x1B[J", above);
    const std::string text = (bar_.empty() ? "" : erase) + lines + bar;
    static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
    bar_ = std::move(bar);
  }

  std::string bar_;
  bool shows_bars_ = true;
};

const std::shared_ptr<Console>& console() {
  static const auto only = std::make_shared<Console>();
  return only;
}

std::string draw_bar(const std::string& label, double share, const std::string& status) {
  const auto columns = static_cast<std::ptrdiff_t>(terminal_size().ws_col);
  const std::ptrdiff_t cells =
      std::min<std::ptrdiff_t>(columns - std::ssize(label + status) - 3, 30);
  if (cells < 5) return (label + " " + status).substr(0, columns - 1);
  std::string bar;
  for (std::ptrdiff_t cell = 0; cell < cells; ++cell) {
    bar += static_cast<double>(cell) + 0.5 < share * static_cast<double>(cells) ? "█" : "░";
  }
  return fmt::format("{} {} {}", label, bar, status);
}

// After a CUDA fault, LibTorch's destructors throw, so no handler of ours gets to log it.
void log_uncaught_errors() {
  static const std::terminate_handler previous = std::set_terminate([] {
    try {
      if (const std::exception_ptr uncaught = std::current_exception())
        std::rethrow_exception(uncaught);
    } catch (const std::exception& error) {
      const std::string_view cause = error.what();
      spdlog::error("{}", cause.substr(0, cause.find('\n')));
    }
    previous();
  });
}

}  // namespace

void start_logging() {
  console()->set_level(spdlog::level::info);
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("", console()));
  spdlog::set_level(spdlog::level::debug);  // debug lines reach only the file
  spdlog::flush_on(spdlog::level::debug);
  // On a full disk the run fails with a message of its own.
  spdlog::set_error_handler([](const std::string&) {});
  log_uncaught_errors();
}

void log_to_file(const std::filesystem::path& file) {
  const auto sink = std::make_shared<spdlog::sinks::basic_file_sink_mt>(file.string());
  sink->set_pattern("%Y-%m-%d %H:%M:%S %v");
  spdlog::default_logger()->sinks() = {console(), sink};
}

void log_only_errors() {
  console()->set_level(spdlog::level::err);
  hide_progress();
}

void hide_progress() { console()->hide_bars(); }

void show_live(const std::string& text) {
  if (!is_terminal()) return;
  // Lines that wrap or scroll away could not be erased, so the terminal is told to cut them.
  std::vector<std::string> lines;
  std::istringstream all(text);
  for (std::string line;
       std::getline(all, line) && std::ssize(lines) + 1 < terminal_size().ws_row;) {
    lines.push_back(line);
  }
  console()->show_bar(lines.empty() ? ""
                                    : fmt::format("\x1B[?7l{}\x1B[?7h", fmt::join(lines, "\n")));
}

std::string without_controls(std::string text, std::string_view allowed) {
  std::ranges::replace_if(
      text,
      [&](char c) {
        return std::iscntrl(static_cast<unsigned char>(c)) != 0 &&
               allowed.find(c) == std::string_view::npos;
      },
      ' ');
  return text;
}

ProgressBar::ProgressBar(std::string label, double done, double total)
    : label_(std::move(label)), first_(done), total_(total) {}

ProgressBar::~ProgressBar() { console()->show_bar(""); }

void ProgressBar::update(double done, const std::string& details) {
  const Clock::time_point now = Clock::now();
  const bool finished = done >= total_;
  if (done <= first_ || (now - drawn_ < 100ms && !finished)) return;
  drawn_ = now;
  const std::chrono::duration<double> elapsed = now - start_;
  const std::string status =
      fmt::format("{:3.0f}%  {}  {} {}", std::floor(100 * done / total_), details,
                  clock_time(elapsed.count() * (finished ? 1 : (total_ - done) / (done - first_))),
                  finished ? "in all" : "left");
  const bool terminal = is_terminal();
  if (terminal) console()->show_bar(draw_bar(label_, done / total_, status));
  // Plain lines thin out, so that the log of a long job stays readable.
  if (finished ||
      now - logged_ >= std::clamp<std::chrono::duration<double>>(elapsed / 10, 5s, 60s)) {
    logged_ = now;
    spdlog::log(terminal && !finished ? spdlog::level::debug : spdlog::level::info, "{} {}", label_,
                status);
  }
}

std::optional<std::size_t> output_columns() {
  constexpr std::size_t kLeast = 30;
  const char* named = std::getenv("COLUMNS");
  std::size_t columns = named == nullptr ? 0 : std::strtoul(named, nullptr, 10);
  if (winsize size{}; columns == 0 && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
    columns = size.ws_col;
  return columns == 0 ? std::nullopt
                      : std::optional(std::clamp<std::size_t>(columns, kLeast, 1 << 16));
}

std::string byte_size(std::int64_t bytes) {
  auto size = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    if (size < 1000) return fmt::format("{:.{}f} {}", size, size < 10 ? 1 : 0, unit);
    size /= 1024;
  }
  return fmt::format("{:.1f} TiB", size);
}

std::string short_count(double count) {
  std::string_view units = " kMBT";
  for (; count >= 999.5 && units.size() > 1; units.remove_prefix(1)) count /= 1000;
  return units[0] == ' ' ? fmt::format("{:.0f}", count) : fmt::format("{:.3g}{}", count, units[0]);
}

std::string clock_time(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace trainyard
