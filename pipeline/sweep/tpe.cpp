#include "pipeline/sweep/tpe.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace trainyard::sweep::tpe {
namespace {

constexpr double kGoodShare = 0.15;
constexpr std::size_t kMostGood = 25;
constexpr std::size_t kCandidates = 24;

double centre_of_level(const Dimension& dimension, double value) {
  const auto levels = static_cast<double>(dimension.levels);
  return dimension.levels == 0 ? value : (std::floor(value * levels) + 0.5) / levels;
}

// A weighted kernel at each point, and a uniform prior that counts like an average point.
class Density {
 public:
  Density(const std::vector<Dimension>& dimensions, std::vector<Position> points,
          std::vector<double> weights, double bandwidth)
      : dimensions_(dimensions),
        points_(std::move(points)),
        weights_(std::move(weights)),
        bandwidth_(bandwidth) {
    const double sum = std::reduce(weights_.begin(), weights_.end());
    weights_.push_back(points_.empty() ? 1 : sum / static_cast<double>(points_.size()));
  }

  // Up to a factor.
  [[nodiscard]] double at(const Position& position) const {
    double sum = weights_.back();
    for (std::size_t point = 0; point < points_.size(); ++point) {
      double product = weights_[point];
      for (std::size_t axis = 0; axis < dimensions_.size(); ++axis)
        product *= kernel(dimensions_[axis], points_[point][axis], position[axis]);
      sum += product;
    }
    return sum;
  }

  Position draw(std::mt19937_64& random) const {
    const auto point =
        std::discrete_distribution<std::size_t>(weights_.begin(), weights_.end())(random);
    Position position;
    for (const Dimension& dimension : dimensions_) {
      const double value = point == points_.size()
                               ? std::uniform_real_distribution()(random)
                               : draw_near(dimension, points_[point][position.size()], random);
      position.push_back(centre_of_level(dimension, value));
    }
    return position;
  }

 private:
  // How often an unordered level is drawn afresh.
  static constexpr double kRedrawn = 0.3;

  // Wide enough to reach the neighbouring levels.
  [[nodiscard]] double deviation_in(const Dimension& dimension) const {
    return dimension.levels == 0
               ? bandwidth_
               : std::max(bandwidth_, 0.5 / static_cast<double>(dimension.levels));
  }

  // A normal density that is cut to the unit interval.
  [[nodiscard]] double kernel(const Dimension& dimension, double centre, double value) const {
    if (!dimension.is_ordered)
      return kRedrawn +
             (value == centre ? (1 - kRedrawn) * static_cast<double>(dimension.levels) : 0);
    const double scale = std::numbers::sqrt2 * deviation_in(dimension);
    const double mass = (std::erf(centre / scale) + std::erf((1 - centre) / scale)) / 2;
    return std::exp(-std::pow((value - centre) / scale, 2)) * std::numbers::inv_sqrtpi / scale /
           mass;
  }

  double draw_near(const Dimension& dimension, double centre, std::mt19937_64& random) const {
    if (!dimension.is_ordered) {
      return std::bernoulli_distribution(kRedrawn)(random)
                 ? std::uniform_real_distribution()(random)
                 : centre;
    }
    double value = -1;
    while (value < 0 || value >= 1)
      value = std::normal_distribution(centre, deviation_in(dimension))(random);
    return value;
  }

  const std::vector<Dimension>& dimensions_;
  std::vector<Position> points_;
  std::vector<double> weights_;  // the prior's is last
  double bandwidth_;
};

}  // namespace

std::vector<Position> candidates(const std::vector<Dimension>& dimensions, const History& history,
                                 std::mt19937_64& random) {
  const auto count = static_cast<double>(history.ranked.size());
  const auto best = std::min(kMostGood, static_cast<std::size_t>(std::ceil(kGoodShare * count)));
  const auto split = history.ranked.begin() + static_cast<std::ptrdiff_t>(best);
  std::vector<Position> rest(split, history.ranked.end());
  rest.insert(rest.end(), history.others.begin(), history.others.end());
  std::vector<double> by_rank(best);
  std::iota(by_rank.rbegin(), by_rank.rend(), 1);
  // It narrows as evidence grows.
  const double bandwidth = std::clamp(0.45 / std::sqrt(count), 0.02, 0.2);
  const Density good(dimensions, {history.ranked.begin(), split}, by_rank, bandwidth);
  const Density bad(dimensions, rest, std::vector(rest.size(), 1.0), bandwidth);

  std::vector<std::pair<double, Position>> drawn;
  while (drawn.size() < kCandidates) {
    const Position position = good.draw(random);
    drawn.emplace_back(bad.at(position) / good.at(position), position);
  }
  std::ranges::sort(drawn);
  std::vector<Position> positions(drawn.size());
  std::ranges::transform(drawn, positions.begin(), [](const auto& pair) { return pair.second; });
  return positions;
}

}  // namespace trainyard::sweep::tpe
