#pragma once

#include "data/storage/file_lock.h"
#include "pipeline/sweep/agenda.h"
#include "pipeline/sweep/space.h"

namespace trainyard::sweep {

// Adds one combination at a time to a sweep, chosen by TPE from the results so far.
class AdaptiveSearch {
 public:
  // Replaces the trials by those of sweep.include and those that were proposed before. One that
  // `will_propose` keeps other searches out of the folder.
  AdaptiveSearch(Trials& trials, bool will_propose);

  [[nodiscard]] std::size_t left() const { return total_ - proposed_.size(); }
  // Stores the next combination, and returns its trials: one for each seed.
  std::vector<const Trial*> propose(const Agenda& agenda);

 private:
  struct Proposed {
    tpe::Position position;
    std::string group;
  };

  [[nodiscard]] std::vector<Point> candidates(const Agenda& agenda) const;
  // Empty if its settings do not go together.
  std::vector<Trial> trials_at(const Point& point);
  // Empty if they are there already.
  std::vector<const Trial*> adopt(const Point& point, std::vector<Trial> trials);

  Trials& trials_;
  SweepFolder folder_;
  Space space_;
  std::vector<Point> random_points_;
  std::size_t total_;
  std::optional<data::FileLock> lock_;
  std::vector<Proposal> stored_;  // also those for an earlier config, to which the user may go back
  std::vector<Proposed> proposed_;
  std::set<Point> seen_;
};

}  // namespace trainyard::sweep
