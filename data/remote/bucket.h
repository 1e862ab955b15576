#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "data/remote/transfer.h"
#include "data/storage/files.h"

namespace trainyard::remote {

struct StoredObject {
  std::string etag;  // without its quotes
  std::int64_t bytes = 0;
};

// By key.
using Listing = std::map<std::string, StoredObject>;

// A bucket of S3 or a store like it. Each request is tried several times, and reads the credentials
// anew, since a long run outlives temporary ones. Calls throw NetworkFailure or Refusal.
class Bucket {
 public:
  explicit Bucket(std::string name, int attempts = kAttempts, Watch* watch = nullptr);

  [[nodiscard]] Listing list(const std::string& prefix) const;
  // Empty also if the right to list is lacking, without which S3 does not tell that a key is
  // missing.
  [[nodiscard]] std::optional<StoredObject> describe(const std::string& key) const;
  [[nodiscard]] std::optional<std::string> read(const std::string& key) const;
  // Goes on from what `partial` holds. It is refused if the object has changed.
  void download(const std::string& key, const StoredObject& object,
                const std::filesystem::path& partial, const BytesDone& progress) const;

  void write(const std::string& key, std::string_view bytes) const;
  // As far as the file goes now, and in parts if that is far.
  void upload(const std::string& key, const data::File& file) const;
  void remove(const std::string& key) const;
  // The parts that killed writers have left are hidden from listings, and cost money all the same.
  void abort_uploads(const std::string& prefix) const;

 private:
  using Query = std::map<std::string, std::string>;

  [[nodiscard]] Response send_once(Request request, const std::string& key,
                                   const Query& query = {}) const;
  // Statuses from 300 on are refused, but for 404 if `may_be_missing`.
  Response call(const Request& request, const std::string& key, const Query& query = {},
                bool may_be_missing = false) const;
  [[noreturn]] void refuse(const Response& response, const std::string& key) const;
  void upload_in_parts(const std::string& key, const data::File& file, std::int64_t bytes) const;

  std::string name_;
  Retries retries_;
  Watch* watch_;
  mutable std::mutex guard_;
  mutable std::string region_;  // once S3 has named another than the profile's
};

}  // namespace trainyard::remote
