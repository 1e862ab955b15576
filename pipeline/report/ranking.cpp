#include "pipeline/report/ranking.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "pipeline/config/task_settings.h"
#include "pipeline/report/table.h"
#include "pipeline/run/console.h"

namespace trainyard::report {
namespace {

using Runs = std::vector<RunResult>;

// Runs that have not started do not count.
template <class Property>
bool differ_in(const Runs& runs, Property property) {
  std::set<Json> values;
  for (const RunResult& run : runs) {
    if (!run.tokenizer.empty()) values.insert(Json(property(run)));
  }
  return values.size() > 1;
}

std::set<std::string> names_in(const Runs& runs, Json RunResult::* field) {
  std::set<std::string> names;
  for (const RunResult& run : runs) {
    for (const auto& [name, value] : (run.*field).items()) names.insert(name);
  }
  return names;
}

// An input counts by its content, wherever it lay.
std::vector<std::string> differing_settings(const Runs& runs) {
  std::vector<std::string> keys;
  for (const std::string& key : names_in(runs, &RunResult::settings)) {
    const auto value = [&](const RunResult& run) {
      return run.identity.value(key, run.settings.value(key, Json()));
    };
    if (key != "data.cache_dir" && key != "data.exclude" && differ_in(runs, value))
      keys.push_back(key);
  }
  return keys;
}

Json validation_text(const RunResult& run) {
  Json text = Json::object();
  for (const auto& [key, value] : run.identity.items()) {
    if (key.starts_with("data.")) text[key] = value;
  }
  if (!text["data.validation"].is_null()) text.erase("data.train");
  return text;
}

double score_of(const RunResult& run, const std::string& metric) {
  return lower_is_better(metric, run.metrics.value(metric, Json()));
}

bool is_ranked(const RunResult& run, const std::string& metric) {
  return run.is_finished() && std::isfinite(score_of(run, metric));
}

double mean_of(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

// Runs of one group and one seed are repeats, which count as one: by their mean.
std::vector<SeedGroup> group_by_seed(const Runs& runs, const std::string& metric) {
  std::vector<SeedGroup> groups;
  std::map<std::string, std::map<Json, std::vector<double>>> values;  // by group and seed
  for (std::size_t index = 0; index < runs.size(); ++index) {
    const RunResult& run = runs[index];
    if (!is_ranked(run, metric)) continue;
    if (!values.contains(run.group)) groups.push_back({.best = index});
    values[run.group][value_of(run, "run.seed")].push_back(run.metrics[metric]);
  }
  for (SeedGroup& group : groups) {
    std::vector<double> seeds;
    for (const auto& [seed, repeats] : values[runs[group.best].group])
      seeds.push_back(mean_of(repeats));
    group.count = seeds.size();
    group.mean = mean_of(seeds);
    double squares = 0;
    for (const double value : seeds) squares += std::pow(value - group.mean, 2);
    if (group.count > 1)
      group.deviation = std::sqrt(squares / static_cast<double>(group.count - 1));
  }
  return groups;
}

void sort_runs(Runs& runs, const std::string& metric) {
  std::map<std::string, double> means;
  for (const SeedGroup& group : group_by_seed(runs, metric))
    means[runs[group.best].group] = lower_is_better(metric, group.mean);
  std::set<std::string> unstable;  // a lucky seed must not make these win
  for (const RunResult& run : runs) {
    if (run.status == "diverged") unstable.insert(run.group);
  }
  std::ranges::stable_sort(runs, {}, [&](const RunResult& run) {
    if (is_ranked(run, metric)) {
      return std::tuple(unstable.contains(run.group) ? 1 : 0, means[run.group], run.group,
                        score_of(run, metric));
    }
    const bool has_hope = run.status != "failed" && run.status != "diverged";
    return std::tuple(has_hope ? 2 : 3,
                      lower_is_better("train.tokens", run.metrics.value("train.tokens", Json())),
                      std::string(), score_of(run, metric));
  });
}

// An evaluation records only its tokens, so it cannot tell which of the two causes it is.
void warn_of_other_tokens(const Runs& runs, std::vector<std::string>& warnings) {
  for (const RunResult& scored : runs) {
    const auto differs = [&](const RunResult& run) {
      return !run.validation_tokens.empty() && run.validation_tokens != scored.validation_tokens;
    };
    const auto other = std::ranges::find_if(runs, differs);
    if (!scored.is_evaluation || scored.validation_tokens.empty() || other == runs.end()) continue;
    warnings.push_back(
        fmt::format("{} and {} were scored on different tokens. If only their tokenizers differ, "
                    "compare bits per byte; "
                    "if the validation data differs, their scores are not comparable.",
                    without_controls(scored.name), without_controls(other->name)));
    return;
  }
}

void warn_of_edges(const RunResult& best, const Json& edges, std::vector<std::string>& warnings) {
  for (const auto& [key, ends] : edges.items()) {
    const Json value = best.swept.contains(key) ? best.swept[key] : Json();
    const bool is_low = ends.contains("low") && value <= ends["low"];
    const bool is_high = ends.contains("high") && value >= ends["high"];
    if (!value.is_number() || is_low == is_high) continue;
    warnings.push_back(fmt::format(
        "The best {}, {}, lies at the {} edge of its range, so a {} value may be better.", key,
        cell_text(value), is_low ? "lower" : "upper", is_low ? "smaller" : "larger"));
  }
}

}  // namespace

bool depends_on_tokenizer(const std::string& metric) {
  return metric.ends_with(".loss") || metric.ends_with(".perplexity");
}

bool higher_is_better(const std::string& metric) {
  const auto measures = [&](const std::string& name) { return metric.ends_with("." + name); };
  return metric.ends_with("_per_s") || measures("tokens") || measures("reward_accuracy") ||
         measures("reward_margin") || std::ranges::any_of(kItemScores, measures);
}

double lower_is_better(const std::string& metric, const Json& value) {
  if (!value.is_number() || !std::isfinite(value.get<double>())) return INFINITY;
  return value.get<double>() * (higher_is_better(metric) ? -1 : 1);
}

Json value_of(const RunResult& run, const std::string& key) {
  return run.swept.contains(key) ? run.swept[key] : run.settings.value(key, Json());
}

Ranking::Ranking(Gathered gathered, const std::string& chosen_metric)
    : Gathered(std::move(gathered)) {
  std::ranges::copy(names_in(runs, &RunResult::metrics), std::back_inserter(metrics));
  if (!chosen_metric.empty()) {
    metric = chosen_metric;
    if (std::ranges::count(metrics, metric) == 0) {
      throw std::invalid_argument(fmt::format("--metric {}: no run has it; they have {}", metric,
                                              fmt::join(metrics, ", ")));
    }
  }
  if (std::ranges::count(metrics, metric) == 0 && !runs.empty() &&
      std::ranges::all_of(runs, &RunResult::is_evaluation)) {
    warnings.push_back(fmt::format("No evaluation has {}. To rank them, give --metric one of {}.",
                                   metric, fmt::join(metrics, ", ")));
  }
  if (differ_in(runs, [](const RunResult& run) { return run.tokenizer; })) {
    if (depends_on_tokenizer(metric))
      throw std::invalid_argument(fmt::format("--metric: {} {}", metric, kUseBitsPerByte));
    warnings.emplace_back(
        "The tokenizers differ, so compare bits per byte, and not loss or perplexity.");
  }
  if (differ_in(runs, validation_text)) {
    warnings.emplace_back(
        "The validation data differs between these runs, so their scores are not comparable.");
  }
  sort_runs(runs, metric);
  groups = group_by_seed(runs, metric);
  warn_of_other_tokens(runs, warnings);
  if (groups.size() > 2) warn_of_edges(runs.front(), edges, warnings);

  differing = differing_settings(runs);
  std::set<std::string> telling = names_in(runs, &RunResult::swept);
  // Swept keys are enough, unless the runs have more than one origin.
  std::set<Json> swept;
  for (const RunResult& run : runs) swept.insert(run.swept);
  if (swept.size() < runs.size() || swept.contains(nullptr))
    telling.insert(differing.begin(), differing.end());
  keys.assign(telling.begin(), telling.end());
}

std::optional<std::size_t> Ranking::rank_of(std::size_t run) const {
  return run < runs.size() && is_ranked(runs[run], metric) ? std::optional(run + 1) : std::nullopt;
}

bool Ranking::has_seeds() const {
  return std::ranges::any_of(groups, [](const SeedGroup& group) { return group.count > 1; });
}

}  // namespace trainyard::report
