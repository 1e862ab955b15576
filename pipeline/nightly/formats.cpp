#include "pipeline/nightly/formats.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/storage/stored_json.h"
#include "data/text/plural.h"
#include "pipeline/nightly/gates.h"
#include "pipeline/report/html.h"
#include "pipeline/report/junit.h"
#include "pipeline/report/ranking.h"
#include "pipeline/report/table.h"
#include "pipeline/run/console.h"
#include "pipeline/run/open_metrics.h"

namespace trainyard::nightly {
namespace {

using Records = std::vector<Record>;
using report::Table;

const char* verdict(bool passed) { return passed ? "passed" : "failed"; }

std::string title_of(const Check& check) {
  return check.metric.empty() ? check.rule : check.metric + " " + check.rule;
}

std::string headline(const Records& latest) {
  std::size_t all = 0;
  std::size_t failed = 0;
  std::int64_t warnings = 0;
  for (const Record& record : latest) {
    all += record.checks.size();
    failed += std::ranges::count(record.checks, false, &Check::passed);
    warnings += std::ranges::count_if(record.checks, &Check::is_warning);
  }
  const std::string night = without_controls(latest.front().night);
  if (failed > 0)
    return fmt::format("The night of {} failed {} of {}", night, failed,
                       data::counted(all, "check"));
  if (warnings > 0)
    return fmt::format("The night of {} passed, with {}", night,
                       data::counted(warnings, "warning"));
  const bool accepted = std::ranges::all_of(latest, &Record::accepted);
  return fmt::format("The night of {} passed{}", night, accepted ? ", and is the baseline" : "");
}

std::string for_people(const Records& latest, std::string (Table::*spell)() const) {
  Table checks{{"model", "check", "result", "why"}};
  Table scores{{"model", "metric", "value", "baseline", "change"}};
  for (const Record& record : latest) {
    for (const Check& check : record.checks)
      checks.rows.push_back({record.model, title_of(check),
                             check.is_warning() ? "WARNING"
                             : check.passed     ? "passed"
                                                : "FAILED",
                             check.message});
    for (const auto& [metric, value] : record.metrics.items()) {
      if (!is_score(metric) && !record.baseline.contains(metric)) continue;
      std::vector<Json>& row = scores.rows.emplace_back(
          std::vector<Json>{record.model, metric, value, nullptr, nullptr});
      if (!record.baseline.contains(metric) || !value.is_number()) continue;
      const double worse = regression(metric, value, record.baseline.at(metric));
      row[3] = record.baseline.at(metric);
      row[4] = worse == 0 ? "none"
                          : fmt::format("{:.3g}% {}", 100 * std::abs(worse),
                                        worse > 0 ? "worse" : "better");
    }
  }
  return fmt::format("{}\n\n{}{}", headline(latest), (checks.*spell)(),
                     scores.rows.empty() ? "" : "\n" + (scores.*spell)());
}

std::string as_junit(const Records& latest) {
  using enum report::TestCase::Result;
  std::vector<report::TestCase> cases;
  for (const Record& record : latest) {
    std::map<std::string, int> uses;  // GitLab drops a test whose name it has seen
    for (const Check& check : record.checks) {
      const int use = ++uses[title_of(check)];
      cases.push_back({record.model, title_of(check) + (use > 1 ? fmt::format(" ({})", use) : ""),
                       check.passed ? kPassed : kFailed, check.message});
      if (!check.is_warning()) continue;
      // JUnit has no warnings, and a skipped test is neither green nor a failure.
      cases.back().result = kSkipped;
      cases.back().message.insert(0, "warning: ");
    }
  }
  return report::junit_xml("nightly", cases);
}

std::string as_metrics(const Records& latest) {
  std::vector<LabelledMetrics> all;
  for (const Record& record : latest) {
    all.push_back({{{"model", record.model}}, record.metrics});
    std::tm time{};
    strptime(record.time.c_str(), "%FT%T", &time);
    all.back().values.update({{"step", record.step},
                              {"nightly.passed", record.passed() ? 1 : 0},
                              {"nightly.timestamp_seconds", timegm(&time)}});
  }
  return open_metrics(all);
}

std::string history_as_csv(const Records& all) {
  std::set<std::string> metrics;
  for (const Record& record : all) {
    for (const auto& [metric, value] : record.metrics.items()) metrics.insert(metric);
  }
  Table table{{"night", "time", "model", "status", "accepted", "step"}};
  table.header.insert(table.header.end(), metrics.begin(), metrics.end());
  for (const Record& record : all) {
    table.rows.push_back({record.night, record.time, record.model, verdict(record.passed()),
                          record.accepted, record.step});
    for (const std::string& metric : metrics)
      table.rows.back().push_back(record.metrics.value(metric, Json()));
  }
  return table.as_csv();
}

Json nights_for_page(const Records& of_model, const std::map<std::string, std::size_t>& order) {
  constexpr std::size_t kMostNights = 1000;
  Json nights = Json::array();
  for (const Record& record : std::span(of_model).last(std::min(of_model.size(), kMostNights))) {
    Json failed = Json::array();
    Json warned = Json::array();
    for (const Check& check : record.checks) {
      if (check.is_warning()) warned.push_back(check.metric);
      if (!check.passed) failed.push_back({{"metric", check.metric}, {"title", title_of(check)}});
    }
    nights.push_back({{"night", record.night},
                      {"order", order.at(record.time)},
                      {"step", record.step},
                      {"accepted", record.accepted},
                      {"failed", failed},
                      {"warned", warned},
                      {"metrics", record.metrics},
                      {"baseline", record.baseline}});
  }
  return nights;
}

std::string as_page(const NightlyFolder& folder, const History& history) {
  const Records latest = history.latest();
  const Records all = history.by_date();
  std::map<std::string, std::size_t> order;  // of the firings, by their time
  for (const Record& record : all) order.emplace(record.time, order.size());
  Json page{{"title", folder.path().filename()}, {"headline", headline(latest)}};
  for (const Record& record : latest) {
    Records nights = all;
    std::erase_if(nights, [&](const Record& night) { return night.model != record.model; });
    Json model = record.json();
    for (std::size_t at = 0; at < record.checks.size(); ++at)
      model["checks"][at]["warning"] = record.checks[at].is_warning();
    model.update({{"nights", nights_for_page(nights, order)},
                  {"flips", folder.read_flips(record)},
                  {"higherIsBetter", Json::object()}});
    for (const Record& night : nights) {
      for (const auto& [metric, value] : night.metrics.items()) {
        if (is_score(metric) || night.baseline.contains(metric))
          model["higherIsBetter"][metric] = report::higher_is_better(metric);
      }
    }
    page["models"].push_back(std::move(model));
  }
  return report::html_page(report::Page::kNightly, page);
}

}  // namespace

Json as_json(const NightlyFolder& folder, const Records& latest) {
  Json document{{"status", verdict(std::ranges::all_of(latest, &Record::passed))},
                {"night", latest.front().night},
                {"dir", folder.path()}};
  for (const Record& record : latest) document["models"][record.model] = record.json();
  return document;
}

std::string as_text(const Records& firing) { return for_people(firing, &Table::as_text); }

std::string spelled(const NightlyFolder& folder, const History& history,
                    const std::string& format) {
  const Records latest = history.latest();
  if (format == "html") return as_page(folder, history);
  if (format == "csv") return history_as_csv(history.records());
  if (format == "junit") return as_junit(latest);
  if (format == "metrics") return as_metrics(latest);
  if (format == "json") return data::to_json_text(as_json(folder, latest));
  return format == "markdown" ? "## " + for_people(latest, &Table::as_markdown) : as_text(latest);
}

void write_files(const NightlyFolder& folder, const History& history,
                 const std::filesystem::path& out) {
  std::filesystem::create_directories(out);
  for (const auto& [file, format] : {std::pair("junit.xml", "junit"),
                                     {"metrics.txt", "metrics"},
                                     {"summary.md", "markdown"},
                                     {"report.html", "html"}})
    data::write_atomically(out / file, spelled(folder, history, format));
}

std::string failure_message(const NightlyFolder& folder, const Records& latest) {
  std::string text = fmt::format("{}: {}", folder.path().filename().string(), headline(latest));
  for (const Record& record : latest) {
    for (const Check& check : record.checks) {
      if (!check.passed)
        text += fmt::format("\n{}, {}: {}", record.model, title_of(check), check.message);
    }
  }
  return text;
}

Json webhook_body(const NightlyFolder& folder, const Records& latest) {
  Json body = as_json(folder, latest);
  body["text"] = failure_message(folder, latest);
  return body;
}

}  // namespace trainyard::nightly
