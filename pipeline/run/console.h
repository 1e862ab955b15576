#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

// Logs and progress, on stderr.
namespace trainyard {

// Points spdlog at stderr. An exception that aborts the program is logged too.
void start_logging();
// From here on the log also goes to the end of this file.
void log_to_file(const std::filesystem::path& file);

// From here on there are no bars, and only errors reach stderr.
void log_only_errors();
// Takes the bar off the terminal for good.
void hide_progress();

// On a terminal, keeps these lines below the log until the next call.
void show_live(const std::string& text);
// Users and models can write any byte, and an escape sequence would command the terminal.
std::string without_controls(std::string text, std::string_view allowed = "");

// A bar that redraws itself on a terminal, below the log. Elsewhere, a plain line now and then.
class ProgressBar {
 public:
  // `done` is where a resumed job starts.
  ProgressBar(std::string label, double done, double total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void update(double done, const std::string& details);

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  double first_;
  double total_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_ = start_;
  Clock::time_point logged_ = start_;
};

// The width of the terminal that stdout is, unless $COLUMNS names one. Empty for a pipe or file.
std::optional<std::size_t> output_columns();

// 1234567 is "1.23M".
std::string short_count(double count);
// 1234567 is "1.2 MiB".
std::string byte_size(std::int64_t bytes);
// 3723 is "1:02:03".
std::string clock_time(double seconds);

}  // namespace trainyard
