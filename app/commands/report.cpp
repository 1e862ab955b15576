#include <fmt/format.h>

#include "app/command.h"
#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "pipeline/config/sources.h"
#include "pipeline/report/formats.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/run/sweep_folder.h"

namespace trainyard::app {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const std::string& path) { return resolve_path(fs::current_path(), path); }

// Empty for all files.
std::string format_of(const Arguments& arguments) {
  static const std::map<std::string, std::string> by_extension{
      {".html", "html"}, {".md", "markdown"}, {".json", "json"}, {".csv", "csv"}};
  const auto implied = by_extension.find(fs::path(arguments.out.value_or("")).extension());
  return arguments.format.value_or(implied == by_extension.end() ? "" : implied->second);
}

std::string spelled(const report::Ranking& ranking, const std::string& format) {
  if (format == "html") return report::as_html(ranking);
  if (format == "markdown") return report::as_markdown(ranking);
  if (format == "csv") return report::as_csv(ranking);
  return format == "json" ? data::to_json_text(report::as_json(ranking)) : report::as_text(ranking);
}

}  // namespace

Outcome report_command(const Arguments& arguments) {
  std::vector<fs::path> folders;
  std::ranges::transform(arguments.folders, std::back_inserter(folders), resolved);
  const report::Ranking ranking(report::gather(folders), arguments.metric);
  Outcome outcome{report::as_json(ranking), report::as_text(ranking)};
  const std::string format = format_of(arguments);
  if (!format.empty() && !arguments.out) return {outcome.document, spelled(ranking, format)};

  const bool is_own = folders.size() == 1 &&
                      (SweepFolder(folders[0]).holds_sweep() || RunFolder(folders[0]).holds_run());
  const fs::path out =
      is_own && !arguments.out ? folders[0] : resolved(arguments.out.value_or("report"));
  if (fs::exists(out) && fs::is_directory(out) != format.empty()) {
    throw std::invalid_argument(shown(out) + (format.empty()
                                                  ? ": is a file; name a folder, or a --format"
                                                  : ": is a folder; name a file"));
  }
  outcome.text += fmt::format("\n{} {}\n", arguments.dry_run ? "Would write" : "Wrote",
                              shown(format.empty() ? out / "report.html" : out));
  if (arguments.dry_run) return outcome;
  if (format.empty() && SweepFolder(out).holds_sweep() && !arguments.metric.empty()) {
    data::write_atomically(out / "report.html",
                           report::as_html(ranking));  // best.toml stays the sweep's
  } else if (format.empty()) {
    report::write_files(ranking, out);
  } else {
    fs::create_directories(out.parent_path());
    data::write_atomically(out, spelled(ranking, format));
  }
  return outcome;
}

}  // namespace trainyard::app
