#pragma once

#include "pipeline/sweep/axis.h"
#include "pipeline/sweep/tpe.h"

namespace trainyard::sweep {

using Point = Json;  // values by key

// The combinations of sweep.matrix, without those of sweep.exclude.
class Space {
 public:
  explicit Space(const Config& config);

  [[nodiscard]] std::vector<Point> all() const;
  // Each draw depends on its number alone, so more samples keep the earlier ones.
  [[nodiscard]] std::vector<Point> sample(std::size_t count) const;
  [[nodiscard]] bool is_excluded(const Point& point) const;

  // The same as a unit cube, in which keys that vary together are one dimension.
  [[nodiscard]] std::vector<tpe::Dimension> cube() const;
  [[nodiscard]] Point at(const tpe::Position& position) const;
  // Empty for a point that is not in the space.
  [[nodiscard]] std::optional<tpe::Position> position_of(const Point& point) const;

  // Axis::edges, by key.
  [[nodiscard]] Json edges() const;

 private:
  void check_excluded(const std::string& key, const Json& value) const;

  const Config& config_;
  const SweepSettings& sweep_;
  std::vector<std::vector<Axis>> dimensions_;
  std::vector<Point> excluded_;
};

// Those of sweep.include or sweep.exclude, checked.
std::vector<Point> points_in(const Config& config, const Setting<Json>& list);
[[noreturn]] void refuse_size(const SweepSettings& sweep, double trials);

}  // namespace trainyard::sweep
