#pragma once

#include "data/corpus/text_file.h"

// Files that would be read as plain text, though they are unlikely to be meant as such.
namespace trainyard::data {

// As Excel's "Unicode Text" and "Text (Tab delimited)" do: its first lines have as many tabs each.
bool looks_like_table(const TextFile& file);

// The extension in lower case, "~" for an editor's backup, and "none" without one.
std::string kind_of_file(const std::filesystem::path& file);
// Backups, drawings, logs and configs.
bool is_rarely_prose(const std::string& kind);

}  // namespace trainyard::data
