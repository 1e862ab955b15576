#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "data/remote/sources.h"
#include "data/storage/file_lock.h"

namespace trainyard::remote {

constexpr const char* kDownloadsFolder = "downloads";
// In that folder. A process that may still read downloads has a shared lock on it.
constexpr const char* kReadersFile = ".readers.lock";

// The downloaded files in a data cache. Each is named by a hash of its version and one of its
// content, against which it is checked when it is used.
class Downloads {
 public:
  using Progress = std::function<void(std::int64_t done, std::int64_t total)>;

  // For the files of one URL, which no other process fetches while this object lives.
  Downloads(const std::filesystem::path& cache, const std::string& url);

  // What the URL named when it was last fetched.
  [[nodiscard]] std::optional<Versions> last_fetched() const;
  void remember(const Versions& versions) const;

  [[nodiscard]] bool has_all(const Versions& versions) const;
  // Downloads those that are missing or damaged.
  std::vector<std::filesystem::path> fetch(const Versions& versions, const Progress& progress);

  // How the name of that version's file starts.
  static std::string id_of(const Version& version);

 private:
  [[nodiscard]] std::vector<std::filesystem::path> files_of(const Versions& versions) const;
  void drop_damaged(const Versions& versions);
  [[nodiscard]] std::filesystem::path download(const Version& version,
                                               const BytesDone& progress) const;

  std::filesystem::path cache_;
  std::filesystem::path folder_;
  std::string name_;  // a hash of the URL
  data::FileLock lock_;
  std::map<std::string, std::filesystem::path> files_;  // by id
};

}  // namespace trainyard::remote
