#pragma once

#include <filesystem>
#include <vector>

namespace trainyard::data {

// The files that a path, a folder or a glob (`*`, `?`, `[...]`, `**`) names, in a fixed order.
// Searching skips hidden names, Trainyard's own outputs and what is in `excluded`.
std::vector<std::filesystem::path> find_files(const std::filesystem::path& pattern,
                                              const std::vector<std::filesystem::path>& excluded);

}  // namespace trainyard::data
