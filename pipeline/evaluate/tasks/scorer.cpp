#include "pipeline/evaluate/tasks/scorer.h"

#include <fmt/format.h>
#include <unistd.h>

#include <sstream>

#include "data/storage/files.h"
#include "data/text/plural.h"
#include "data/text/white_space.h"
#include "pipeline/config/sources.h"
#include "pipeline/run/child_process.h"
#include "pipeline/run/subcommand.h"

namespace trainyard::tasks {
namespace {

namespace fs = std::filesystem;

// Where exec would look for it.
Paths places_of(const std::string& program, const fs::path& folder) {
  if (program.find('/') != std::string::npos) return {folder / program};
  Paths places;
  const char* search_path = std::getenv("PATH");
  std::istringstream entries(search_path == nullptr ? "/bin:/usr/bin" : search_path);
  for (std::string entry; std::getline(entries, entry, ':');)
    places.push_back(folder / entry / program);
  return places;
}

}  // namespace

void check_scorer(const TaskSettings& settings) {
  if (!settings.scorer.has_value()) return;
  const std::string program = (*settings.scorer)[0];
  const fs::path folder = *settings.scorer_dir;
  if (!fs::is_directory(folder)) settings.scorer_dir.refuse(shown(folder) + " is not a folder");
  const auto can_run = [](const fs::path& file) {
    return fs::is_regular_file(file) && access(file.c_str(), X_OK) == 0;
  };
  if (std::ranges::any_of(places_of(program, folder), can_run)) return;
  settings.scorer.refuse(fmt::format(
      R"(cannot run "{}" in {}. It must be executable, and on the PATH or written as "./name". There is no shell, so each argument is a string of its own, as in ["python3", "grade.py"])",
      program, shown(folder)));
}

std::vector<double> run_scorer(const TaskSettings& settings, const fs::path& input,
                               std::size_t count) {
  const auto failure = [&](const std::string& problem) {
    return std::runtime_error(fmt::format("the task {} failed: its scorer {}. Its input is in {}",
                                          settings.name, problem, shown(input)));
  };
  const data::File lines = data::File::for_reading(input);
  ChildProcess scorer(*settings.scorer, without_launcher(), STDERR_FILENO,
                      ChildProcess::OtherProgram{lines.descriptor(), *settings.scorer_dir});
  if (!scorer.ends_within(*settings.scorer_timeout)) {
    throw failure(fmt::format("has not ended after {}; fix it, or raise {}",
                              settings.scorer_timeout.value.get<std::string>(),
                              settings.scorer_timeout.key));
  }
  if (scorer.exit_code() != 0) throw failure(scorer.describe_end());

  std::vector<double> scores;
  std::istringstream output(scorer.output());
  for (std::string line; std::getline(output, line);) {
    if (data::trim(line).empty()) continue;
    const Json number = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!number.is_number()) {
      throw failure(fmt::format(
          "wrote {:.80} where a number for item {} was due; other messages belong on stderr",
          Json(line).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace),
          scores.size()));
    }
    scores.push_back(number.get<double>());
  }
  if (scores.size() != count) {
    throw failure(fmt::format("wrote {} for {}", data::counted(std::ssize(scores), "number"),
                              data::counted(static_cast<std::int64_t>(count), "item")));
  }
  return scores;
}

}  // namespace trainyard::tasks
