#pragma once

#include <filesystem>

#include "pipeline/config/config.h"

// A model that overfits a small text finishes, and writes a fine sample.
namespace trainyard {

void warn_of_many_epochs(const Config& config, double epochs);
void warn_of_risen_validation_loss(const std::filesystem::path& run_dir);

}  // namespace trainyard
