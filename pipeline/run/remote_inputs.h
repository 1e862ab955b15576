#pragma once

#include <filesystem>
#include <string>

#include "pipeline/config/setting.h"
#include "pipeline/config/value_types.h"

// Data that a config names by URL, as files in the cache. A process looks at each URL once.
namespace trainyard {

struct RemoteInput {
  std::string url;  // of a file, a folder or a glob
  std::filesystem::path cache_dir;
  std::vector<std::string> excluded;  // URLs likewise
  Json recorded;  // by a run that has started; it goes on with those versions while they are to be
                  // had
};

struct FetchedFile {
  std::string url;
  std::filesystem::path path;
};

// Errors name the setting. A source out of reach is replaced by what was last fetched from it.
const std::vector<FetchedFile>& fetch_input(const AnySetting& setting, const RemoteInput& input);

// The versions that this process has read, by URL.
Json versions_read();

}  // namespace trainyard
