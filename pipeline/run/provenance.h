#pragma once

#include <nlohmann/json.hpp>

#include "pipeline/config/config.h"

namespace trainyard {

// When, where and how this process was started, without secrets: `time`, `host`, `command`, and if
// the config lies in a git repository, `commit` and `has_changes`.
nlohmann::json provenance_of(const Config& config);

// A trial's config is a copy, so its sweep passes on where the original lies.
constexpr const char* kConfigFolderVariable = "TRAINYARD_CONFIG_FOLDER";
std::filesystem::path config_folder(const Config& config);

std::string host_name();

}  // namespace trainyard
