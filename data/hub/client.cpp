#include "data/hub/client.h"

#include <openssl/evp.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <thread>

#include "data/storage/files.h"
#include "data/text/regex.h"
#include "data/text/white_space.h"

namespace trainyard::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kSha1Digits = 40;
constexpr std::size_t kSha256Digits = 64;

bool is_hex(const std::string& text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::string digest_of(const fs::path& path, bool as_git_blob) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit(hash.get(), as_git_blob ? EVP_sha1() : EVP_sha256());
  const std::string header = fmt::format("blob {}", fs::file_size(path));
  if (as_git_blob) EVP_DigestUpdate(hash.get(), header.c_str(), header.size() + 1);
  data::File file = data::File::for_reading(path);
  for (std::string block = file.read_block(); !block.empty(); block = file.read_block())
    EVP_DigestUpdate(hash.get(), block.data(), block.size());
  std::vector<unsigned char> digest(EVP_MD_CTX_size(hash.get()));
  EVP_DigestFinal(hash.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

// An attempt that has made headway does not count, so that a large file gets over a bad link.
template <class Work>
auto with_retries(int attempts, Work work, const std::function<bool()>& made_headway = {}) {
  for (int failures = 0;;) {
    try {
      return work();
    } catch (const NetworkFailure& failure) {
      failures = made_headway && made_headway() ? 1 : failures + 1;
      if (failures == attempts) throw;
      const int seconds = failure.seconds_to_wait;
      spdlog::warn("{}; trying again{}", failure.what(),
                   seconds > 0 ? fmt::format(" in {} s", seconds) : "");
      std::this_thread::sleep_for(
          std::chrono::milliseconds(seconds > 0 ? 1000 * seconds : 250 << failures));
    }
  }
}

// RateLimit is like `"api";r=0;t=55`. Retry-After may also be a date, which counts as no advice.
int seconds_to_wait(const Response& response) {
  constexpr int kLongest = 3600;
  const std::string limit = response.header("ratelimit");
  const std::size_t at = limit.find("t=");
  const std::string text = at == std::string::npos || response.status != 429
                               ? response.header("retry-after")
                               : limit.substr(at + 2);
  int seconds = 0;
  std::from_chars(text.data(), text.data() + text.size(), seconds);
  return std::clamp(seconds, 0, kLongest);
}

void refuse_failures(const Response& response, bool has_token) {
  const int status = response.status;
  if (status == 408 || status == 429 || status >= 500)
    throw NetworkFailure(fmt::format("the server answers with status {}", status),
                         seconds_to_wait(response));
  if (status < 400) return;
  const char* advice = has_token ? "check the name, and that HF_TOKEN gives access to it"
                                 : "check the name; a private or gated model needs HF_TOKEN";
  throw Refusal(fmt::format("the hub answers with status {}; {}", status, advice));
}

}  // namespace

bool is_commit(const std::string& revision) { return is_hex(revision, kSha1Digits); }

std::string environment(const char* name, const char* older_name) {
  const char* value = std::getenv(name);
  if (value != nullptr && *value != '\0') return value;
  return older_name == nullptr ? "" : environment(older_name);
}

bool is_switched_on(const char* name, const char* older_name) {
  return data::Regex("(?i)1|true|yes|on").matches(environment(name, older_name));
}

fs::path path_from_environment(const fs::path& usual, const char* name, const char* older_name) {
  std::string named = environment(name, older_name);
  if (named == "~" || named.starts_with("~/")) named.replace(0, 1, environment("HOME"));
  return named.empty() ? usual : fs::path(named);
}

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
  token_ = is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") ? "" : data::trim(token_);
}

Response Client::follow(Request request) const {
  constexpr int kMostRedirects = 10;
  for (int hop = 0; hop < kMostRedirects; ++hop) {
    request.token = have_same_origin(request.url, endpoint_) ? token_ : "";
    Response response = send(request);
    // A redirect to a small file has its etag too, but not its size.
    const bool describes_file = !request.sink && response.headers.contains("x-linked-size");
    if (response.redirect.empty() || describes_file) return response;
    request.url = response.redirect;
  }
  throw NetworkFailure("the server redirects in a circle");
}

std::optional<RemoteFile> Client::describe(const std::string& path, int attempts) const {
  RemoteFile file{.url = endpoint_ + "/" + path};
  const Response response = with_retries(attempts, [&] {
    Response answer = follow({.url = file.url});
    if (answer.status != 404) refuse_failures(answer, !token_.empty());
    return answer;
  });
  if (response.status == 404) return std::nullopt;
  const auto either = [&](const char* linked, const char* plain) {
    return response.header(response.headers.contains(linked) ? linked : plain);
  };
  file.commit = response.header("x-repo-commit");
  file.digest = either("x-linked-etag", "etag");
  if (file.digest.starts_with("W/")) file.digest.erase(0, 2);
  std::erase(file.digest, '"');
  const std::string size = either("x-linked-size", "content-length");
  const bool has_size =
      std::from_chars(size.data(), size.data() + size.size(), file.bytes).ec == std::errc();
  // Both become names in the cache.
  if (!has_size || !is_commit(file.commit) ||
      !(is_hex(file.digest, kSha1Digits) || is_hex(file.digest, kSha256Digits))) {
    throw NetworkFailure("the answer lacks the commit, checksum or size that a model hub gives");
  }
  return file;
}

void Client::download(const RemoteFile& file, const fs::path& partial,
                      const std::function<void(std::int64_t)>& progress) const {
  data::File output = data::File::for_appending(partial);
  auto done = static_cast<std::int64_t>(fs::file_size(partial));
  const auto start_over = [&] { fs::resize_file(partial, done = 0); };
  const auto attempt = [&] {
    bool is_first = true;
    const auto sink = [&](std::string_view bytes, int status) {
      if (std::exchange(is_first, false) && status == 200) start_over();  // it ignores ranges
      output.append(bytes);
      progress(done += std::ssize(bytes));
      if (done > file.bytes) throw NetworkFailure("more arrives than the file has");
    };
    if (done > file.bytes) start_over();
    if (done < file.bytes)
      refuse_failures(follow({.url = file.url, .from = done, .sink = sink}), !token_.empty());
    if (done < file.bytes) throw NetworkFailure("the transfer ends early");
    if (digest_of(partial, file.digest.size() == kSha1Digits) == file.digest) return;
    start_over();
    throw NetworkFailure("what has arrived does not match its checksum");
  };
  std::int64_t furthest = done;
  with_retries(kAttempts, attempt, [&] {
    return done < file.bytes && done > std::exchange(furthest, std::max(furthest, done));
  });
  output.sync();
}

}  // namespace trainyard::hub
