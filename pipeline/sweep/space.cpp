#include "pipeline/sweep/space.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "data/storage/content_hash.h"
#include "data/text/log_once.h"

namespace trainyard::sweep {
namespace {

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

// Listed values that vary together must stand at the same place in their lists.
std::optional<double> fraction_in(const Dimension& axes, const Point& point) {
  const auto value_for = [&](const Axis& axis) { return point.value(axis.key(), Json()); };
  const std::size_t count = axes[0].values().size();
  for (std::size_t at = 0; at < count; ++at) {
    if (std::ranges::all_of(axes,
                            [&](const Axis& axis) { return axis.values()[at] == value_for(axis); }))
      return (static_cast<double>(at) + 0.5) / static_cast<double>(count);
  }
  if (count > 0 ||
      !std::ranges::all_of(axes, [&](const Axis& axis) { return axis.has(value_for(axis)); }))
    return std::nullopt;
  return axes[0].fraction_of(value_for(axes[0]));
}

}  // namespace

std::vector<Point> points_in(const Config& config, const Setting<Json>& list) {
  std::vector<Point> points;
  for (const Json& table : list.value) {
    Point& point = points.emplace_back(by_full_key(config, list, table));
    for (const auto& [key, value] : point.items())
      value = checked_value(*config.find(key), value, list);
  }
  return points;
}

void refuse_size(const SweepSettings& sweep, double trials) {
  sweep.matrix.refuse(
      fmt::format("gives {:.0f} trials, but a sweep has at most {}; use fewer values, or draw some "
                  "with sweep.samples",
                  trials, kMostTrials));
}

Space::Space(const Config& config)
    : config_(config),
      sweep_(config.sweep),
      dimensions_(read_dimensions(config)),
      excluded_(points_in(config, sweep_.exclude)) {
  for (const Point& rule : excluded_) {
    for (const auto& [key, value] : rule.items()) check_excluded(key, value);
  }
}

void Space::check_excluded(const std::string& key, const Json& value) const {
  for (const Dimension& axes : dimensions_) {
    const auto axis = std::ranges::find(axes, key, &Axis::key);
    if (axis == axes.end()) continue;
    if (!axis->has(value)) {
      warn_once(fmt::format("sweep.exclude: {} = {} is not in the matrix", key, value.dump()));
    }
    return;
  }
  sweep_.exclude.refuse(key + " is no key of sweep.matrix");
}

bool Space::is_excluded(const Point& point) const {
  return std::ranges::any_of(excluded_, [&](const Point& rule) {
    Point overlaid = point;
    overlaid.update(rule);
    return overlaid == point;
  });
}

std::vector<Point> Space::all() const {
  constexpr double kMostToSift = 100'000;
  double size = dimensions_.empty() ? 0 : 1;
  for (const Dimension& axes : dimensions_) {
    if (axes[0].values().empty()) {
      sweep_.matrix.refuse(axes[0].key() + ": a range needs a count, unless sweep.samples is set");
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

std::vector<Point> Space::sample(std::size_t count) const {
  std::vector<Point> points;
  std::set<Point> drawn;
  for (std::size_t draw = 0; points.size() < count && draw < 1000 + (20 * count); ++draw) {
    tpe::Position position;
    for (const Dimension& axes : dimensions_) {
      position.push_back(
          data::hash_to_fraction(fmt::format("{}#{}", axes[0].key(), draw), *sweep_.sample_seed));
    }
    const Point point = at(position);
    if (!is_excluded(point) && drawn.insert(point).second) points.push_back(point);
  }
  return points;
}

std::vector<tpe::Dimension> Space::cube() const {
  std::vector<tpe::Dimension> cube;
  cube.reserve(dimensions_.size());
  for (const Dimension& axes : dimensions_)
    cube.push_back({axes[0].values().size(), axes[0].is_ordered()});
  return cube;
}

Point Space::at(const tpe::Position& position) const {
  Point point = Json::object();
  for (std::size_t index = 0; index < dimensions_.size(); ++index) {
    for (const Axis& axis : dimensions_[index]) point[axis.key()] = axis.at(position[index]);
  }
  return point;
}

std::optional<tpe::Position> Space::position_of(const Point& point) const {
  tpe::Position position;
  std::size_t keys = 0;
  for (const Dimension& axes : dimensions_) {
    const std::optional<double> fraction = fraction_in(axes, point);
    if (!fraction) return std::nullopt;
    position.push_back(*fraction);
    keys += axes.size();
  }
  return keys == point.size() && !is_excluded(point) ? std::optional(position) : std::nullopt;
}

Json Space::edges() const {
  Json all = Json::object();
  for (const Dimension& axes : dimensions_) {
    for (const Axis& axis : axes) all[axis.key()] = axis.edges(*config_.find(axis.key()));
  }
  all.erase(config_.run.seed.key);
  return all;
}

}  // namespace trainyard::sweep
