#include "pipeline/nightly/gates.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "models/formats/model_config.h"
#include "pipeline/config/spelling.h"
#include "pipeline/nightly/entry.h"
#include "pipeline/report/ranking.h"

namespace trainyard::nightly {
namespace {

bool applies_to(const Gate& gate, const std::string& model) {
  return gate.models.empty() || std::ranges::count(gate.models, model) > 0;
}

// A hub name, a checkpoint, or any model's folder but a run's own.
bool is_without_run(const std::filesystem::path& source) {
  return source.is_relative() || (models::is_model_folder(source) && source.filename() != "model");
}

class Judge {
 public:
  Judge(const Record& record, const ItemResults& items, const Baseline& baseline,
        double significance)
      : record_(record), items_(items), baseline_(baseline), significance_(significance) {}

  // Whatever the gates are, a model that is missing or gives NaN fails.
  [[nodiscard]] Check evaluated() const {
    std::string problem = record_.error;
    if (problem.empty() && record_.metrics.contains("validation.loss") &&
        !record_.value_of("validation.loss"))
      problem = "the validation loss is NaN or infinite";
    const std::string step = record_.step > 0 ? fmt::format(" at step {}", record_.step) : "";
    return {.rule = "evaluated",
            .passed = problem.empty(),
            .message = problem.empty() ? record_.source + step : problem};
  }

  [[nodiscard]] Check apply(const std::string& metric, const std::string& rule,
                            double limit) const {
    Check check{.metric = metric, .rule = rule, .limit = limit};
    const std::optional<double> value = record_.value_of(metric);
    if (!value) {
      check.message = explain_absence(metric);
    } else if (rule == "max_regression") {
      compare(check, *value, limit);
    } else {
      check.passed = rule == "min" ? *value >= limit : *value <= limit;
      check.message = fmt::format("{:.5g} is {}{} {:g}", *value, check.passed ? "not " : "",
                                  rule == "min" ? "below" : "above", limit);
    }
    return check;
  }

 private:
  [[nodiscard]] std::string explain_absence(const std::string& metric) const {
    if (record_.metrics.empty()) return "the model has no scores";
    if (record_.metrics.contains(metric)) return "it is NaN or infinite";
    std::vector<std::string> names;
    for (const auto& [name, value] : record_.metrics.items()) names.push_back(name);
    return "there is no such metric" + did_you_mean(metric, names);
  }

  void compare(Check& check, double value, double allowed) const {
    constexpr double kRounding = 1e-12;  // 0.49 against 0.5 is 2%, not a little more
    if (const std::string lack = baseline_.lack(record_, check.metric); !lack.empty()) {
      check.message =
          fmt::format("{}; if {:.5g} is good, run nightly again with --accept", lack, value);
      return;
    }
    const Record& best = baseline_.best(record_, check.metric);
    const double before = best.value_of(check.metric).value();
    const double worse = regression(check.metric, value, before);
    check.passed = worse <= allowed + kRounding;
    const std::string change = worse == 0 ? "equals"
                                          : fmt::format("is {:.3g}% {} than", 100 * std::abs(worse),
                                                        worse > 0 ? "worse" : "better");
    check.message = fmt::format("{:.5g} {} the {:.5g} of {}", value, change, before, best.night);
    if (worse > 0) check.message += fmt::format(", with {:g}% allowed", 100 * allowed);
    if (check.passed) return;
    if (const std::optional<double> p =
            items_.p_of_being_worse(baseline_.items_of(best), check.metric)) {
      check.p = *p;
      check.passed = *p > significance_;
      check.message += fmt::format("; item by item that {} (p = {:.2g})",
                                   check.passed ? "may be noise" : "counts", *p);
    }
  }

  const Record& record_;
  const ItemResults& items_;
  const Baseline& baseline_;
  double significance_;
};

}  // namespace

void check_metrics_can_exist(const Config& config, bool knows_tasks) {
  std::vector<std::string> known;
  for (const char* measure : {"loss", "tokens", "seconds", "tokens_per_s", "energy_kwh", "peak_gib",
                              "skipped_steps", "truncated_examples", "skipped_examples"})
    known.push_back(std::string("train.") + measure);
  if (!knows_tasks || config.data.train.has_value() || config.data.validation.has_value()) {
    for (const char* measure : {"loss", "perplexity", "bits_per_byte", "tokens"})
      known.push_back(std::string("validation.") + measure);
  }
  for (const TaskSettings& task : config.tasks)
    std::ranges::move(task.metrics(), std::back_inserter(known));
  for (const Gate& gate : config.nightly.parsed_gates()) {
    const std::string group = group_of(gate.metric);
    for (const auto& [model, source] : listed_models(config)) {
      if (group == "train" && applies_to(gate, model) && is_without_run(source))
        config.nightly.gates.refuse(fmt::format(
            "{} is no finished run, so it has no {}; name its run, or give the gate other models",
            model, gate.metric));
    }
    const bool may_be_of_task =
        !knows_tasks && group != gate.metric && group != "train" && group != "validation";
    if (may_be_of_task || std::ranges::count(known, gate.metric) > 0) continue;
    config.nightly.gates.refuse(
        fmt::format("this config gives no metric {}, so its gate would always fail{}", gate.metric,
                    did_you_mean(gate.metric, known)));
  }
}

double regression(const std::string& metric, double value, double baseline) {
  if (value == baseline) return 0;
  return (report::higher_is_better(metric) ? baseline - value : value - baseline) /
         std::abs(baseline);
}

void judge(Record& record, const ItemResults& items, const Baseline& baseline,
           const NightlySettings& settings) {
  const Judge judge(record, items, baseline, *settings.significance);
  record.acceptance = baseline.acceptance();
  record.checks = {judge.evaluated()};
  for (const Gate& gate : settings.parsed_gates()) {
    if (!applies_to(gate, record.model)) continue;
    for (const auto& [rule, limit] :
         {std::pair("min", gate.min), {"max", gate.max}, {"max_regression", gate.max_regression}}) {
      if (limit) record.checks.push_back(judge.apply(gate.metric, rule, *limit));
    }
  }
  record.baseline.clear();
  for (const auto& [metric, value] : record.metrics.items()) {
    const bool is_watched =
        is_score(metric) || std::ranges::count(record.checks, metric, &Check::metric) > 0;
    if (is_watched && baseline.lack(record, metric).empty())
      record.baseline[metric] = baseline.best(record, metric).value_of(metric).value();
  }
}

}  // namespace trainyard::nightly
