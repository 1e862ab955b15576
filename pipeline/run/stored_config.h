#pragma once

#include <string>
#include <vector>

#include "pipeline/config/config.h"
#include "pipeline/run/run_folder.h"

// A run's config.toml, which lets the folder serve as CONFIG wherever it has moved.
namespace trainyard {

// The settings of one run, by key, for a config that is written elsewhere and means the same.
Json portable_values(const Config& config);

void write_stored_config(const RunFolder& run, const Config& config, const std::string& precision);

// Inputs that are gone from their stored paths are looked for at the same place relative to the
// run.
std::vector<Source> read_stored_config(const RunFolder& run);

}  // namespace trainyard
