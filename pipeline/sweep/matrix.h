#pragma once

#include "pipeline/sweep/space.h"

// Each Source is what sets one trial apart from the config.
namespace trainyard::sweep {

// All trials that [sweep] asks for. For an adaptive search, a random sample stands in.
std::vector<Source> expand_matrix(const Config& config);
// One for each seed.
std::vector<Source> expand_point(const Config& config, const Point& point);
// Only those of sweep.include.
std::vector<Source> expand_included(const Config& config);

}  // namespace trainyard::sweep
