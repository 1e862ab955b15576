#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace trainyard::sweep {

// One candidate's score at each rung; lower is better. Empty until it is there, and infinite if it
// never will be.
using RungScores = std::vector<std::optional<double>>;

// Successive halving: how many rungs each candidate has passed. One passes as soon as it is sure to
// be among the best 1 / reduction of its rung, whatever those still to come will score. So nobody
// waits for a whole rung, and yet the outcome does not depend on who was faster.
std::vector<std::size_t> rungs_passed(const std::vector<RungScores>& candidates,
                                      std::size_t reduction);

}  // namespace trainyard::sweep
