#pragma once

#include <filesystem>
#include <vector>

namespace trainyard::data {

struct SearchResult {
  std::vector<std::filesystem::path> files;  // in a fixed order
  std::vector<std::filesystem::path> dangling_links;
  bool is_explicit = false;  // the pattern names these files, or their format if they are packed
};

// By its extension, which is one that a search of a folder skips.
bool names_packed_files(const std::filesystem::path& pattern);

// What a path, a folder or a glob (`*`, `?`, `[...]`, `**`) names. Searching skips hidden names,
// Trainyard's own outputs and what is in `excluded`. A folder from save_to_disk of datasets stands
// for its Arrow files.
SearchResult search_files(const std::filesystem::path& pattern,
                          const std::vector<std::filesystem::path>& excluded);

inline std::vector<std::filesystem::path> find_files(
    const std::filesystem::path& pattern, const std::vector<std::filesystem::path>& excluded) {
  return search_files(pattern, excluded).files;
}

// Creates a folder for output, which searches then skip. One that holds files is left as it is.
void create_output_folder(const std::filesystem::path& folder);

}  // namespace trainyard::data
