#include "pipeline/sweep/matrix.h"

#include <algorithm>

#include "data/text/log_once.h"
#include "data/text/plural.h"

namespace trainyard::sweep {
namespace {

void check_search(const SweepSettings& sweep) {
  if (!sweep.search.has_value()) return;
  if (*sweep.search == "grid" && sweep.samples.has_value())
    sweep.search.refuse(
        "a grid runs every combination; remove sweep.samples, or choose random or tpe");
  if (*sweep.search != "grid" && !sweep.samples.has_value())
    sweep.search.refuse("needs a number of trials; set sweep.samples, such as to 30");
  if (sweep.is_adaptive() && sweep.matrix.value.empty())
    sweep.search.refuse("has nothing to search; add a table [sweep.matrix]");
}

void add_trials(const Config& config, const AnySetting& owner, const std::vector<Point>& points,
                std::vector<Source>& trials) {
  const Setting<Json>& seeds = config.sweep.seeds;
  const std::size_t total =
      trials.size() + (points.size() * std::max<std::size_t>(1, seeds.value.size()));
  if (total > kMostTrials) refuse_size(config.sweep, static_cast<double>(total));
  for (const Point& point : points) {
    Source source{.base = owner.base};
    for (const auto& [key, value] : point.items())
      source.assignments.push_back({key, value, owner.origin});
    if (seeds.value.empty()) trials.push_back(source);
    for (const Json& seed : seeds.value) {
      if (point.contains(config.run.seed.key))
        seeds.refuse("sets run.seed, and so does " + owner.key + "; remove one");
      trials.emplace_back(source).assignments.push_back(
          {config.run.seed.key, checked_value(config.run.seed, seed, seeds), seeds.origin});
    }
  }
}

}  // namespace

std::vector<Source> expand_point(const Config& config, const Point& point) {
  std::vector<Source> trials;
  add_trials(config, config.sweep.matrix, {point}, trials);
  return trials;
}

std::vector<Source> expand_included(const Config& config) {
  std::vector<Source> trials;
  add_trials(config, config.sweep.include, points_in(config, config.sweep.include), trials);
  return trials;
}

std::vector<Source> expand_matrix(const Config& config) {
  const SweepSettings& sweep = config.sweep;
  check_search(sweep);
  const Space space(config);
  std::vector<Point> points =
      sweep.samples.has_value() ? space.sample(*sweep.samples) : space.all();
  if (std::ssize(points) < sweep.samples.value_or(0))
    warn_once("sweep.samples: found only " + data::counted(std::ssize(points), "combination"));
  const bool only_seeds =
      sweep.matrix.value.empty() && sweep.include.value.empty() && !sweep.seeds.value.empty();
  if (only_seeds) points.assign(1, Json::object());
  std::vector<Source> trials;
  add_trials(config, sweep.matrix, points, trials);
  add_trials(config, sweep.include, points_in(config, sweep.include), trials);
  if (trials.empty()) {
    sweep.matrix.refuse(
        sweep.matrix.value.empty()
            ? R"(is not set; add a table [sweep.matrix] with lines such as "optimizer.lr" = [1e-3, 1e-4])"
            : "gives no trial, as sweep.exclude removes all");
  }
  return trials;
}

}  // namespace trainyard::sweep
