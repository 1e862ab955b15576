#include "pipeline/sweep/halving.h"

#include <algorithm>
#include <cmath>

namespace trainyard::sweep {

std::vector<std::size_t> rungs_passed(const std::vector<RungScores>& candidates,
                                      std::size_t reduction) {
  std::vector<std::size_t> passed(candidates.size(), 0);
  std::size_t expected = candidates.size();
  for (std::size_t rung = 0; expected > 0 && rung < candidates[0].size(); ++rung) {
    std::vector<std::pair<double, std::size_t>> arrived;
    for (std::size_t index = 0; index < candidates.size(); ++index) {
      const std::optional<double> score = candidates[index][rung];
      if (passed[index] == rung && score) arrived.emplace_back(*score, index);
    }
    std::ranges::sort(arrived);
    const std::size_t to_come = expected - arrived.size();
    const std::size_t places = (expected + reduction - 1) / reduction;
    std::size_t sure = 0;
    for (; sure + to_come < places && std::isfinite(arrived[sure].first); ++sure) {
      passed[arrived[sure].second] += 1;
    }
    expected = to_come == 0 ? sure : places;
  }
  return passed;
}

}  // namespace trainyard::sweep
