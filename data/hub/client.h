#pragma once

#include <filesystem>
#include <optional>

#include "data/remote/environment.h"
#include "data/remote/transfer.h"

namespace trainyard::hub {

using remote::NetworkFailure;
using remote::Refusal;

// What the hub says of a file.
struct RemoteFile {
  std::string url;
  std::string commit;
  std::string digest;  // SHA-256 of the bytes, or git's SHA-1 of the blob
  std::int64_t bytes = 0;
};

using Progress =
    std::function<void(const std::string& file, std::int64_t done, std::int64_t total)>;

// Speaks to HF_ENDPOINT, and tries again after failures that may pass. Those that do not throw
// NetworkFailure.
class Client {
 public:
  Client();

  // `path` is like "org/name/resolve/main/config.json". Empty if there is no such file.
  [[nodiscard]] std::optional<RemoteFile> describe(const std::string& path, int attempts) const;
  // Goes on from what `partial` holds, and checks the whole against the digest.
  void download(const RemoteFile& file, const std::filesystem::path& partial,
                const remote::BytesDone& progress) const;
  // Of the API. A 404 is returned too.
  [[nodiscard]] remote::Response get(const std::string& url, int attempts) const;

  [[nodiscard]] const std::string& endpoint() const { return endpoint_; }

 private:
  // Follows redirects. Another origin than the endpoint's does not get the token.
  [[nodiscard]] remote::Response follow(remote::Request request) const;
  void require_success(const remote::Response& response) const;

  std::string endpoint_;
  std::string token_;
};

bool is_commit(const std::string& revision);
// HF_HOME, or its default.
std::filesystem::path home();
inline bool is_offline() {
  return remote::is_switched_on("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
}

}  // namespace trainyard::hub
