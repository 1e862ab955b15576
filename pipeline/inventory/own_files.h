#pragma once

#include <filesystem>
#include <optional>

namespace trainyard::inventory {

// The first link, or file with a name that Trainyard does not write, in a run, checkpoint or cache
// entry.
std::optional<std::filesystem::path> foreign_file_in(const std::filesystem::path& folder);

// Whether a run has a folder of that name.
bool is_part_of_run(const std::string& name);

// Of a model or an adapter.
bool holds_weights(const std::filesystem::path& folder);

}  // namespace trainyard::inventory
