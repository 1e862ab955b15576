#include "pipeline/sweep/matrix.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "data/storage/content_hash.h"
#include "data/text/plural.h"
#include "pipeline/sweep/axis.h"

namespace trainyard::sweep {
namespace {

using Point = Json;                   // values by key
using Dimension = std::vector<Axis>;  // keys that vary together

// TOML reads optimizer.lr, without quotes, as a table in a table.
Json by_full_key(const Config& config, const AnySetting& owner, const Json& table,
                 const std::string& prefix = "") {
  Json flat = Json::object();
  for (const auto& [name, value] : table.items()) {
    const std::string key = prefix + name;
    const bool is_task_table = (key + ".").starts_with(kTasksPrefix) && task_named_in(key).empty();
    if (value.is_object() && !value.empty() &&
        (key.find('.') == std::string::npos || is_task_table)) {
      flat.update(by_full_key(config, owner, value, key + "."));
      continue;
    }
    const AnySetting& setting = config.require(key, owner.origin + ": " + owner.key);
    if (!belongs_to_run(setting.effect) || &setting == &config.run.dir ||
        &setting == &config.run.time_limit || &setting == &config.train.pause_at) {
      owner.refuse(key + " belongs to the whole sweep, so it cannot vary");
    }
    flat[key] = value;
  }
  return flat;
}

std::vector<Point> points_in(const Config& config, const Setting<Json>& list) {
  std::vector<Point> points;
  for (const Json& table : list.value) {
    Point& point = points.emplace_back(by_full_key(config, list, table));
    for (const auto& [key, value] : point.items())
      value = checked_value(*config.find(key), value, list);
  }
  return points;
}

std::vector<Dimension> read_dimensions(const Config& config) {
  const SweepSettings& sweep = config.sweep;
  Json written = by_full_key(config, sweep.matrix, sweep.matrix.value);
  std::vector<Dimension> dimensions;
  const auto take = [&](const std::string& key) {
    dimensions.back().emplace_back(*config.find(key), written[key], sweep.matrix);
    written.erase(key);
  };
  for (const Json& keys : sweep.together.value) {
    if (!keys.empty()) dimensions.emplace_back();
    for (const Json& key : keys) {
      if (!key.is_string() || !written.contains(key)) {
        sweep.together.refuse(key.dump() + " is no key of sweep.matrix, or is named twice");
      }
      take(key);
      const Dimension& axes = dimensions.back();
      if (axes.back().values().size() != axes.front().values().size()) {
        sweep.together.refuse(fmt::format("{} and {} need equally many values", axes.front().key(),
                                          axes.back().key()));
      }
    }
  }
  while (!written.empty()) {
    dimensions.emplace_back();
    take(std::string(written.begin().key()));
  }
  return dimensions;
}

[[noreturn]] void refuse_size(const SweepSettings& sweep, double trials) {
  sweep.matrix.refuse(
      fmt::format("gives {:.0f} trials, but a sweep has at most {}; use fewer values, or draw some "
                  "with sweep.samples",
                  trials, kMostTrials));
}

class Space {
 public:
  explicit Space(const Config& config)
      : sweep_(config.sweep),
        dimensions_(read_dimensions(config)),
        excluded_(points_in(config, sweep_.exclude)) {
    for (const Point& rule : excluded_) {
      for (const auto& [key, value] : rule.items()) check_excluded(key, value);
    }
  }

  [[nodiscard]] std::vector<Point> all() const {
    constexpr double kMostToSift = 100'000;
    double size = dimensions_.empty() ? 0 : 1;
    for (const Dimension& axes : dimensions_) {
      if (axes[0].values().empty()) {
        sweep_.matrix.refuse(axes[0].key() +
                             ": a range needs a count, unless sweep.samples is set");
      }
      size *= static_cast<double>(axes[0].values().size());
    }
    if (size > (excluded_.empty() ? kMostTrials : kMostToSift)) refuse_size(sweep_, size);
    std::vector<Point> points;
    for (std::size_t number = 0; number < static_cast<std::size_t>(size); ++number) {
      Point point;
      std::size_t rest = number;
      for (auto axes = dimensions_.rbegin(); axes != dimensions_.rend(); ++axes) {
        const std::size_t count = axes->front().values().size();
        for (const Axis& axis : *axes) point[axis.key()] = axis.values()[rest % count];
        rest /= count;
      }
      if (!is_excluded(point)) points.push_back(std::move(point));
    }
    return points;
  }

  // Each draw depends on its number alone, so more samples keep the earlier ones.
  [[nodiscard]] std::vector<Point> sample(std::size_t count) const {
    std::vector<Point> points;
    std::set<Point> drawn;
    for (std::size_t draw = 0; points.size() < count && draw < 1000 + (20 * count); ++draw) {
      Point point = Json::object();
      for (const Dimension& axes : dimensions_) {
        const double fraction =
            data::hash_to_fraction(fmt::format("{}#{}", axes[0].key(), draw), *sweep_.sample_seed);
        for (const Axis& axis : axes) point[axis.key()] = axis.at(fraction);
      }
      if (!is_excluded(point) && drawn.insert(point).second) points.push_back(point);
    }
    if (points.size() < count)
      spdlog::warn("sweep.samples: found only {}",
                   data::counted(std::ssize(points), "combination"));
    return points;
  }

 private:
  void check_excluded(const std::string& key, const Json& value) const {
    for (const Dimension& axes : dimensions_) {
      const auto axis = std::ranges::find(axes, key, &Axis::key);
      if (axis == axes.end()) continue;
      if (std::ranges::count(axis->values(), value) == 0) {
        spdlog::warn("sweep.exclude: {} = {} is not in the matrix", key, value.dump());
      }
      return;
    }
    sweep_.exclude.refuse(key + " is no key of sweep.matrix");
  }

  [[nodiscard]] bool is_excluded(const Point& point) const {
    return std::ranges::any_of(excluded_, [&](const Point& rule) {
      Point overlaid = point;
      overlaid.update(rule);
      return overlaid == point;
    });
  }

  const SweepSettings& sweep_;
  std::vector<Dimension> dimensions_;
  std::vector<Point> excluded_;
};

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

std::vector<Source> expand_matrix(const Config& config) {
  const SweepSettings& sweep = config.sweep;
  const Space space(config);
  std::vector<Point> points =
      sweep.samples.has_value() ? space.sample(*sweep.samples) : space.all();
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
