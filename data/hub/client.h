#pragma once

#include <filesystem>
#include <optional>

#include "data/hub/http.h"

namespace trainyard::hub {

// What the hub says of a file.
struct RemoteFile {
  std::string url;
  std::string commit;
  std::string digest;  // SHA-256 of the bytes, or git's SHA-1 of the blob
  std::int64_t bytes = 0;
};

using Progress =
    std::function<void(const std::string& file, std::int64_t done, std::int64_t total)>;

// The hub's answer of 401, 403 or the like.
struct Refusal : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Speaks to HF_ENDPOINT, and tries again after failures that may pass. Those that do not throw
// NetworkFailure.
class Client {
 public:
  Client();

  // `path` is like "org/name/resolve/main/config.json". Empty if there is no such file.
  [[nodiscard]] std::optional<RemoteFile> describe(const std::string& path, int attempts) const;
  // Goes on from what `partial` holds, and checks the whole against the digest.
  void download(const RemoteFile& file, const std::filesystem::path& partial,
                const std::function<void(std::int64_t done)>& progress) const;

  [[nodiscard]] const std::string& endpoint() const { return endpoint_; }

  static constexpr int kAttempts = 5;

 private:
  // Follows redirects. Another origin than the endpoint's does not get the token.
  [[nodiscard]] Response follow(Request request) const;

  std::string endpoint_;
  std::string token_;
};

bool is_commit(const std::string& revision);
// HF_HOME, or its default.
std::filesystem::path home();
// Variables as huggingface_hub reads them. One that is empty counts as unset.
std::string environment(const char* name, const char* older_name = nullptr);
bool is_switched_on(const char* name, const char* older_name = nullptr);
std::filesystem::path path_from_environment(const std::filesystem::path& usual, const char* name,
                                            const char* older_name = nullptr);

}  // namespace trainyard::hub
