#pragma once

#include "pipeline/config/setting.h"
#include "pipeline/inventory/inventory.h"

namespace trainyard::inventory {

// An object for each run, sweep and nightly under `top`, the most recently changed last.
// docs/runs.md has the fields.
Json list_runs(const std::filesystem::path& top);

// A line for each.
std::string listing_as_text(const Json& runs);

}  // namespace trainyard::inventory
