#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "data/remote/transfer.h"

// The files behind a URL of data, whatever its scheme.
namespace trainyard::remote {

// One version of one file.
struct Version {
  std::string url;
  std::string tag;  // an ETag, a date or a checksum: whatever its server tells versions by
  std::int64_t bytes = -1;
  std::string commit;  // on the hub

  [[nodiscard]] bool is_same(const Version& other) const {
    return url == other.url && tag == other.tag && bytes == other.bytes;
  }
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Version, url, tag, bytes, commit)

using Versions = std::vector<Version>;

// What a file's, a folder's or a glob's URL names now, in the order that local files would have.
Versions list_versions(const std::string& url, int attempts);
// Goes on from what `partial` holds. Throws Refusal if that version is no longer there.
void download_version(const Version& version, const std::filesystem::path& partial,
                      const BytesDone& progress);

}  // namespace trainyard::remote
