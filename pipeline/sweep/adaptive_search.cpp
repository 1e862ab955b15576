#include "pipeline/sweep/adaptive_search.h"

#include <spdlog/spdlog.h>

#include "pipeline/sweep/matrix.h"

namespace trainyard::sweep {
namespace {

constexpr std::int64_t kSparePoints = 1000;  // for those that turn out to be invalid

}  // namespace

AdaptiveSearch::AdaptiveSearch(Trials& trials, bool will_propose)
    : trials_(trials),
      folder_(trials.base().sweep_dir()),
      space_(trials.base()),
      random_points_(space_.sample(*trials.base().sweep.samples + kSparePoints)),
      total_(std::min<std::size_t>(*trials.base().sweep.samples, random_points_.size())) {
  if (will_propose) {
    std::filesystem::create_directories(folder_.path());
    if (!lock_.emplace(folder_.path() / ".search.lock").try_lock()) {
      throw std::invalid_argument(
          shown(folder_.path()) +
          ": another process is running this search, and tpe needs all results in one; to run more "
          "trials at a time, raise sweep.parallel");
    }
  }
  stored_ = folder_.read_proposals();
  trials_.clear();
  for (Source& source : expand_included(trials_.base()))
    trials_.add(trials_.make(std::move(source)));
  for (const auto& [point, group] : stored_) {
    if (!space_.position_of(point)) continue;
    std::vector<Trial> made = trials_at(point);
    if (!made.empty() && made.front().group == group) adopt(point, std::move(made));
  }
  // Leaving out the latest would lose the best.
  if (proposed_.size() > total_) {
    total_ = proposed_.size();
    spdlog::warn(
        "sweep: keeping all {} earlier combinations; to try more, raise sweep.samples above that",
        total_);
  }
}

std::vector<Trial> AdaptiveSearch::trials_at(const Point& point) {
  std::vector<Trial> made;
  try {
    for (Source& source : expand_point(trials_.base(), point))
      made.push_back(trials_.make(std::move(source)));
  } catch (const std::invalid_argument& clash) {
    spdlog::warn("sweep: skipping a combination: {}", clash.what());
    seen_.insert(point);
    made.clear();
  }
  return made;
}

std::vector<const Trial*> AdaptiveSearch::adopt(const Point& point, std::vector<Trial> trials) {
  seen_.insert(point);
  std::vector<const Trial*> added;
  for (Trial& trial : trials) {
    if (const Trial* fresh = trials_.add(std::move(trial))) added.push_back(fresh);
  }
  if (!added.empty()) proposed_.push_back({space_.position_of(point).value(), added[0]->group});
  return added;
}

// The random points come last, for the start and for when all that TPE draws has been tried.
std::vector<Point> AdaptiveSearch::candidates(const Agenda& agenda) const {
  tpe::History history;
  std::multimap<Standing, tpe::Position> scored;
  for (const auto& [position, group] : proposed_) {
    if (const std::optional<Standing> standing = agenda.standing_of(group)) {
      scored.emplace(*standing, position);
    } else {
      history.others.push_back(position);
    }
  }
  for (const auto& [standing, position] : scored) history.ranked.push_back(position);
  std::vector<Point> points;
  if (proposed_.size() >= tpe::kRandomPoints && !scored.empty()) {
    std::seed_seq seeds{*trials_.base().sweep.sample_seed, std::ssize(proposed_)};
    std::mt19937_64 random(seeds);
    for (const tpe::Position& position : tpe::candidates(space_.cube(), history, random))
      points.push_back(space_.at(position));
  }
  points.insert(points.end(), random_points_.begin(), random_points_.end());
  return points;
}

std::vector<const Trial*> AdaptiveSearch::propose(const Agenda& agenda) {
  for (const Point& point : candidates(agenda)) {
    if (seen_.contains(point) || !space_.position_of(point)) continue;
    std::vector<const Trial*> added = adopt(point, trials_at(point));
    if (added.empty()) continue;
    stored_.push_back({point, added[0]->group});
    folder_.write_proposals(stored_);
    trials_.write_index(left());
    for (const Trial* trial : added) trials_.prepare_data(*trial);
    return added;
  }
  total_ = proposed_.size();  // the rest equal other trials
  trials_.write_index();
  return {};
}

}  // namespace trainyard::sweep
