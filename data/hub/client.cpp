#include "data/hub/client.h"

#include <fmt/format.h>

#include "data/remote/digest.h"
#include "data/storage/files.h"
#include "data/text/white_space.h"

namespace trainyard::hub {
namespace {

namespace fs = std::filesystem;
using remote::environment;
using remote::path_from_environment;
using remote::Response;

constexpr std::size_t kSha1Digits = 40;
constexpr std::size_t kSha256Digits = 64;

bool is_hex(const std::string& text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace

bool is_commit(const std::string& revision) { return is_hex(revision, kSha1Digits); }

fs::path home() {
  const fs::path caches =
      path_from_environment(fs::path(environment("HOME")) / ".cache", "XDG_CACHE_HOME");
  return path_from_environment(caches / "huggingface", "HF_HOME");
}

Client::Client()
    : endpoint_(environment("HF_ENDPOINT")),
      token_(environment("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")) {
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
  if (!endpoint_.starts_with("https://") && !endpoint_.starts_with("http://"))
    throw std::invalid_argument("HF_ENDPOINT must start with https:// or http://");
  const fs::path token_file = path_from_environment(home() / "token", "HF_TOKEN_PATH");
  if (token_.empty() && fs::is_regular_file(token_file)) token_ = data::read_file(token_file);
  token_ = remote::is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") ? "" : data::trim(token_);
}

void Client::require_success(const Response& response) const {
  if (response.status < 400) return;
  throw Refusal(fmt::format("the hub answers with status {}; {}", response.status,
                            token_.empty()
                                ? "check the name; a private or gated repository needs HF_TOKEN"
                                : "check the name, and that HF_TOKEN gives access to it"));
}

Response Client::follow(remote::Request request) const {
  constexpr int kMostRedirects = 10;
  for (int hop = 0; hop < kMostRedirects; ++hop) {
    request.credentials.token = remote::have_same_origin(request.url, endpoint_) ? token_ : "";
    Response response = send(request);
    // A redirect to a small file has its etag too, but not its size.
    const bool describes_file =
        request.method == "HEAD" && response.headers.contains("x-linked-size");
    if (response.redirect.empty() || describes_file) return response;
    request.url = response.redirect;
  }
  throw NetworkFailure("the server redirects in a circle");
}

std::optional<RemoteFile> Client::describe(const std::string& path, int attempts) const {
  RemoteFile file{.url = endpoint_ + "/" + path};
  Response response;
  remote::with_retries({attempts}, [&] { response = follow({.method = "HEAD", .url = file.url}); });
  if (response.status == 404) return std::nullopt;
  require_success(response);
  file.commit = response.header("x-repo-commit");
  file.digest =
      response.header(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  if (file.digest.starts_with("W/")) file.digest.erase(0, 2);
  std::erase(file.digest, '"');
  file.bytes = response.number_in(response.headers.contains("x-linked-size") ? "x-linked-size"
                                                                             : "content-length");
  // Both become names in the cache.
  if (file.bytes < 0 || !is_commit(file.commit) ||
      !(is_hex(file.digest, kSha1Digits) || is_hex(file.digest, kSha256Digits))) {
    throw NetworkFailure("the answer lacks the commit, checksum or size that a model hub gives");
  }
  return file;
}

Response Client::get(const std::string& url, int attempts) const {
  Response response;
  remote::with_retries({attempts}, [&] { response = follow({.url = url}); });
  if (response.status != 404) require_success(response);
  return response;
}

void Client::download(const RemoteFile& file, const fs::path& partial,
                      const remote::BytesDone& progress) const {
  const auto fetch = [&](std::int64_t from, const remote::BodySink& sink) {
    require_success(follow({.url = file.url, .from = from, .sink = sink}));
  };
  const auto is_intact = [&] {
    using enum remote::Digest;
    return digest_of_file(file.digest.size() == kSha1Digits ? kGitBlob : kSha256, partial) ==
           file.digest;
  };
  remote::download_into(partial, {fetch, file.bytes, is_intact, progress});
}

}  // namespace trainyard::hub
