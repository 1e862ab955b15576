#pragma once

#include "pipeline/deploy/project.h"

namespace trainyard::deploy {

// Whether a path of the setting starts at / or ~ where the user wrote it.
bool is_written_absolute(const AnySetting& setting, const std::vector<Source>& sources);

// A warning for each config, corpus, task or model that the jobs will not find: of the project's
// config, its trials, and the configs that its nightly trains.
// The files that are there are added to `found`.
std::vector<std::string> unreachable_inputs(const Project& project,
                                            std::set<std::filesystem::path>& found);

}  // namespace trainyard::deploy
