#pragma once

#include "models/parameters/layout.h"
#include "pipeline/config/config.h"
#include "pipeline/run/run_folder.h"

namespace trainyard {

// Before so many more steps, if their checkpoints and the final model would not fit.
void warn_of_little_disk(const Config& config, const RunFolder& run,
                         const models::ParameterLayout& layout, std::int64_t steps);

}  // namespace trainyard
