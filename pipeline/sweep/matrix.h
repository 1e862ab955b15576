#pragma once

#include "pipeline/config/config.h"

namespace trainyard::sweep {

// What sets one trial apart from the config, for each trial that [sweep] asks for.
std::vector<Source> expand_matrix(const Config& config);

}  // namespace trainyard::sweep
