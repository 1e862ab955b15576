#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/config/setting.h"

namespace trainyard {

struct Assignment {
  std::string key;
  Json value;
  std::string origin;                   // "file:line" or the flag
  std::optional<std::string> as_typed;  // on the command line, where strings need no quotes
};

// One config file, or the command line.
struct Source {
  std::filesystem::path base;  // of its relative paths
  std::vector<Assignment> assignments;
  std::filesystem::path file;  // empty for the command line
};

// What the file extends, then the file itself.
std::vector<Source> read_config_file(const std::filesystem::path& file);

// `text` is a TOML value or a bare string. A table gives an assignment for each of its keys.
std::vector<Assignment> parse_override(const std::string& key, const std::string& text,
                                       const std::string& origin);

// Absolute and without a trailing slash; "~/" is the home folder.
std::filesystem::path resolve_path(const std::filesystem::path& base, const std::string& path);

// A path, as above, if its first folder exists or is runs, or if it is no hub name. Else `named`.
std::filesystem::path resolve_model(const std::filesystem::path& base, const std::string& named);

// Relative to the working directory, if it lies inside.
std::string shown(const std::filesystem::path& path);

}  // namespace trainyard
