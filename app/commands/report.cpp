#include <fmt/format.h>

#include "app/commands.h"
#include "data/corpus/file_search.h"
#include "data/storage/files.h"
#include "data/storage/stored_json.h"
#include "pipeline/config/sources.h"
#include "pipeline/nightly/formats.h"
#include "pipeline/report/formats.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/run/sweep_folder.h"

namespace trainyard::app {
namespace {

namespace fs = std::filesystem;

struct ReportFlags {
  std::vector<std::string> folders;
  std::optional<std::string> format;
  std::optional<std::string> out;
  std::string metric;

  void declare(CLI::App& parser) {
    parser
        .add_option("DIR", folders,
                    "Runs, sweeps, evaluations, folders that hold them, or a nightly folder")
        ->required();
    parser.add_option("--format", format, "Give only this, on stdout or in --out")
        ->check(CLI::IsMember({"text", "markdown", "json", "csv", "html", "metrics", "junit"}));
    parser
        .add_option("--out", out,
                    "A .html, .md, .json, .csv or .xml file, or a folder for all files")
        ->type_name("PATH");
    parser.add_option("--metric", metric, "Rank by this, such as validation.loss")
        ->type_name("NAME");
  }
};

fs::path resolved(const std::string& path) { return resolve_path(fs::current_path(), path); }

// Empty for all files.
std::string format_of(const ReportFlags& flags) {
  static const std::map<std::string, std::string> by_extension{{".html", "html"},
                                                               {".md", "markdown"},
                                                               {".json", "json"},
                                                               {".csv", "csv"},
                                                               {".xml", "junit"}};
  const auto implied = by_extension.find(fs::path(flags.out.value_or("")).extension());
  return flags.format.value_or(implied == by_extension.end() ? "" : implied->second);
}

std::string spelled(const report::Ranking& ranking, const std::string& format) {
  if (format == "html") return report::as_html(ranking);
  if (format == "markdown") return report::as_markdown(ranking);
  if (format == "junit") return report::as_junit(ranking);
  if (format == "metrics") return report::as_gitlab_metrics(ranking);
  if (format == "csv") return report::as_csv(ranking);
  return format == "json" ? data::to_json_text(report::as_json(ranking)) : report::as_text(ranking);
}

// What is reported on: a ranking of runs, or a nightly history.
struct Subject {
  Json document;
  std::function<std::string(const std::string& format)> spell;
  std::function<void(const fs::path& folder)> write_all;
  bool is_one_folder = false;  // whose own files the report replaces
};

Subject of_runs(const std::vector<fs::path>& folders, const std::string& metric) {
  const auto ranking = std::make_shared<report::Ranking>(report::gather(folders), metric);
  return {report::as_json(*ranking),
          [=](const std::string& format) { return spelled(*ranking, format); },
          [=](const fs::path& out) {
            if (SweepFolder(out).holds_sweep() && !metric.empty()) {  // best.toml stays the sweep's
              data::write_atomically(out / "report.html", report::as_html(*ranking));
            } else {
              report::write_files(*ranking, out);
            }
          },
          folders.size() == 1 &&
              (SweepFolder(folders[0]).holds_sweep() || RunFolder(folders[0]).holds_run())};
}

Subject of_nightly(const fs::path& path, bool is_alone) {
  if (!is_alone) {
    throw std::invalid_argument(
        shown(path) + ": a nightly folder is reported alone, without other folders or --metric");
  }
  const auto folder = std::make_shared<nightly::NightlyFolder>(path);
  const auto history = std::make_shared<nightly::History>(folder->history());
  if (history->latest().empty())
    throw std::invalid_argument(shown(path) + ": has no night yet; run `trainyard nightly` first");
  return {nightly::as_json(*folder, history->latest()),
          [=](const std::string& format) { return nightly::spelled(*folder, *history, format); },
          [=](const fs::path& out) { nightly::write_files(*folder, *history, out); }, true};
}

Subject subject_of(const std::vector<fs::path>& folders, const std::string& metric) {
  for (const fs::path& folder : folders) {
    if (nightly::NightlyFolder(folder).holds_nightly())
      return of_nightly(folder, folders.size() == 1 && metric.empty());
  }
  return of_runs(folders, metric);
}

Outcome execute_report(const ReportFlags& flags, const CommonFlags& common) {
  std::vector<fs::path> folders;
  std::ranges::transform(flags.folders, std::back_inserter(folders), resolved);
  const Subject subject = subject_of(folders, flags.metric);
  const std::string format = format_of(flags);
  if (!format.empty() && !flags.out) return {subject.document, subject.spell(format)};

  const fs::path out =
      subject.is_one_folder && !flags.out ? folders[0] : resolved(flags.out.value_or("report"));
  if (fs::exists(out) && fs::is_directory(out) != format.empty()) {
    throw std::invalid_argument(shown(out) + (format.empty()
                                                  ? ": is a file; name a folder, or a --format"
                                                  : ": is a folder; name a file"));
  }
  Outcome outcome{subject.document, fmt::format("{}\n{} {}\n", subject.spell("text"),
                                                common.dry_run ? "Would write" : "Wrote",
                                                shown(format.empty() ? out / "report.html" : out))};
  if (common.dry_run) return outcome;
  if (format.empty()) {
    data::create_output_folder(out);
    subject.write_all(out);
  } else {
    fs::create_directories(out.parent_path());
    data::write_atomically(out, subject.spell(format));
  }
  return outcome;
}

}  // namespace

Command report_command() {
  return make_command("report", "Rank runs and sweeps, or show nightly history, as an HTML report",
                      "runs/a runs/b --out compared.html", execute_report);
}

}  // namespace trainyard::app
