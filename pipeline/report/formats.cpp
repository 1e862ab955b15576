#include "pipeline/report/formats.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/storage/files.h"
#include "data/text/regex.h"
#include "pipeline/report/junit.h"
#include "pipeline/report/table.h"
#include "pipeline/run/open_metrics.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/run/sweep_folder.h"

namespace trainyard::report {
namespace {

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json values_of(const RunResult& run, const std::vector<std::string>& keys) {
  Json values = Json::object();
  for (const std::string& key : keys) values[key] = value_of(run, key);
  return values;
}

// A row for each run. A column is a field, a setting or a metric.
Table table_of(const Ranking& ranking, std::vector<std::string> first,
               const std::vector<std::string>& metrics) {
  Table table{std::move(first)};
  table.header.insert(table.header.end(), ranking.keys.begin(), ranking.keys.end());
  const std::size_t first_metric = table.header.size();
  for (const std::string& metric : metrics) {
    // train.tokens is both a setting and a metric.
    table.header.push_back(std::ranges::count(ranking.keys, metric) > 0 ? metric + " (measured)"
                                                                        : metric);
  }
  table.header.insert(table.header.end(), {"step", "reason"});
  for (std::size_t index = 0; index < ranking.runs.size(); ++index) {
    const RunResult& run = ranking.runs[index];
    Json cells = values_of(run, ranking.keys);
    cells.update({{"rank", or_null(ranking.rank_of(index))},
                  {"trial", run.name},
                  {"status", run.status},
                  {"step", run.step},
                  {"reason", run.reason}});
    for (std::size_t at = 0; at < metrics.size(); ++at)
      cells[table.header[first_metric + at]] = run.metrics.value(metrics[at], Json());
    std::vector<Json>& row = table.rows.emplace_back();
    for (const std::string& column : table.header) row.push_back(cells[column]);
  }
  return table;
}

std::vector<std::string> keys_but_seed(const Ranking& ranking) {
  std::vector<std::string> keys = ranking.keys;
  std::erase(keys, "run.seed");
  return keys;
}

Table table_of_seeds(const Ranking& ranking) {
  const std::vector<std::string> keys = keys_but_seed(ranking);
  Table table{.header = keys, .name_column = 0};
  table.header.insert(table.header.end(), {"seeds", "mean", "deviation"});
  for (const SeedGroup& group : ranking.groups) {
    std::vector<Json>& row = table.rows.emplace_back();
    for (const std::string& key : keys) row.push_back(value_of(ranking.runs[group.best], key));
    row.insert(row.end(), {group.count, group.mean, or_null(group.deviation)});
  }
  return table;
}

std::string for_people(const Ranking& ranking, std::string (Table::*spell)() const) {
  std::vector<std::string> metrics{ranking.metric};
  if (ranking.metric != "train.tokens") metrics.emplace_back("train.tokens");
  const std::vector<std::string> first{"rank", "trial", "status"};
  Table table = table_of(ranking, first, metrics);
  table.name_column = 1;
  if (std::ranges::all_of(ranking.runs, &std::string::empty, &RunResult::reason)) {
    table.header.pop_back();
    for (std::vector<Json>& row : table.rows) row.pop_back();
  }
  // The score goes beside the name, since runs may differ in more settings than a line holds.
  const auto move_score = [&](auto& cells) {
    const auto settings = cells.begin() + std::ssize(first);
    const auto score = settings + std::ssize(ranking.keys);
    std::rotate(settings, score, score + 1);
  };
  move_score(table.header);
  std::ranges::for_each(table.rows, move_score);
  std::string text = (table.*spell)();
  if (ranking.has_seeds()) text += "\nOver the seeds:\n\n" + (table_of_seeds(ranking).*spell)();
  for (const std::string& warning : ranking.warnings) text += "\n" + warning + "\n";
  return text;
}

}  // namespace

Json as_json(const Ranking& ranking) {
  Json trials = Json::array();
  for (std::size_t index = 0; index < ranking.runs.size(); ++index) {
    const RunResult& run = ranking.runs[index];
    trials.push_back({{"rank", or_null(ranking.rank_of(index))},
                      {"trial", run.name},
                      {"status", run.status},
                      {"reason", run.reason},
                      {"step", run.step},
                      {"dir", run.folder},
                      {"settings", values_of(run, ranking.keys)},
                      {"metrics", run.metrics}});
  }
  Json groups = Json::array();
  for (const SeedGroup& group : ranking.groups) {
    groups.push_back({{"settings", values_of(ranking.runs[group.best], keys_but_seed(ranking))},
                      {"seeds", group.count},
                      {"mean", group.mean},
                      {"deviation", or_null(group.deviation)}});
  }
  return {{"metric", ranking.metric},
          {"best", ranking.best() == nullptr ? Json() : Json(ranking.best()->name)},
          {"trials", trials},
          {"groups", groups},
          {"warnings", ranking.warnings}};
}

std::string as_text(const Ranking& ranking) { return for_people(ranking, &Table::as_text); }

std::string as_markdown(const Ranking& ranking) { return for_people(ranking, &Table::as_markdown); }

std::string as_csv(const Ranking& ranking) {
  return table_of(ranking, {"trial", "status"}, ranking.metrics).as_csv();
}

std::string as_open_metrics(const Ranking& ranking) {
  std::vector<LabelledMetrics> all;
  for (const RunResult& run : ranking.runs) {
    LabelledMetrics& one = all.emplace_back(
        LabelledMetrics{{{"trial", exact_text(run.name)}, {"status", run.status}}, run.metrics});
    for (const std::string& key : ranking.keys) one.labels[key] = exact_text(value_of(run, key));
    one.values["step"] = run.step;
  }
  return open_metrics(all);
}

std::string as_gitlab_metrics(const Ranking& ranking) {
  static const data::Regex unsafe(R"([^A-Za-z0-9_.+/-])");
  std::vector<LabelledMetrics> all;
  all.reserve(ranking.runs.size());
  for (const RunResult& run : ranking.runs)
    all.push_back({{{"trial", unsafe.replace(exact_text(run.name), "_")}}, run.metrics});
  return open_metrics(all);
}

// In a sweep, diverged and pruned trials are results and no faults.
std::string as_junit(const Ranking& ranking) {
  using enum TestCase::Result;
  std::vector<TestCase> cases;
  for (const RunResult& run : ranking.runs) {
    const bool is_result =
        run.status == "pruned" || (run.status == "diverged" && ranking.has_sweep);
    const std::string details =
        run.is_finished()
            ? ranking.metric + " " + cell_text(run.metrics.value(ranking.metric, Json()))
            : run.reason;
    cases.push_back({ranking.title, run.name,
                     run.is_finished() ? kPassed
                     : is_result       ? kSkipped
                                       : kFailed,
                     fmt::format("{} at step {}{}{}", run.status, run.step,
                                 details.empty() ? "" : ": ", details)});
  }
  return junit_xml(ranking.title, cases);
}

void write_files(const Ranking& ranking, const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  data::write_atomically(folder / "report.html", as_html(ranking));
  if (RunFolder(folder).holds_run()) return;
  data::write_atomically(folder / "results.csv", as_csv(ranking));
  data::write_atomically(folder / "metrics.txt", as_open_metrics(ranking));
  const auto best = std::ranges::find(ranking.runs, false, &RunResult::is_evaluation);
  if (ranking.rank_of(best - ranking.runs.begin()) && std::filesystem::exists(best->config_file)) {
    data::write_atomically(folder / "best.toml", data::read_file(best->config_file));
  } else if (SweepFolder(folder).holds_sweep()) {
    std::filesystem::remove(folder / "best.toml");  // of trials that have left the matrix
  }
}

}  // namespace trainyard::report
