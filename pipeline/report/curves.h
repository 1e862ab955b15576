#pragma once

#include <filesystem>

#include "pipeline/config/setting.h"

namespace trainyard::report {

// For each metric that is plotted, at most `points` rows of [step, tokens, seconds, value]. A row
// that stands for several lines of the log has their mean.
Json read_curves(const std::filesystem::path& run_dir, std::size_t points);

}  // namespace trainyard::report
