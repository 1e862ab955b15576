#include "data/remote/sources.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/hub/dataset.h"
#include "data/remote/bucket.h"
#include "data/remote/url.h"
#include "data/text/regex.h"

namespace trainyard::remote {
namespace {

Versions list_bucket(const S3Url& url, int attempts) {
  const Bucket bucket(url.bucket, std::max(attempts, 2));  // the first may only find the region
  const auto version_of = [&](const std::string& key, const StoredObject& object) {
    return Version{fmt::format("s3://{}/{}", url.bucket, key), object.etag, object.bytes};
  };
  const std::string start = literal_start(url.key);
  const bool is_plain = !start.empty() && start == url.key;
  // One file needs no right to list.
  if (const auto object = is_plain ? bucket.describe(url.key) : std::nullopt)
    return {version_of(url.key, *object)};
  Versions found;
  for (const auto& [key, object] : bucket.list(is_plain ? start + "/" : start)) {
    if (matches_glob(url.key, key)) found.push_back(version_of(key, object));
  }
  return found;
}

// A weak ETag does not promise the same bytes.
std::string tag_in(const Response& response) {
  const std::string etag = response.header("etag");
  return etag.empty() || etag.starts_with("W/") ? response.header("last-modified") : etag;
}

Request web_request(const char* method, const std::string& url) {
  return {.method = method, .url = data::replace_all(url, " ", "%20"), .follows_redirects = true};
}

void require_file(const Response& response, const std::string& url) {
  if (!response.is_ok())
    throw Refusal(
        fmt::format("{}: the server answers with status {}; check the URL", url, response.status));
  const bool wants_page = url.ends_with(".html") || url.ends_with(".htm");
  if (response.header("content-type").starts_with("text/html") && !wants_page)
    throw Refusal(url +
                  ": the server sends a web page, such as one to log in; name the file itself");
}

Version describe_web_file(const std::string& url, int attempts) {
  const Response response = send_with_retries(web_request("HEAD", url), attempts);
  const bool lacks_head =
      response.status == 403 || response.status == 405 || response.status == 501;
  if (lacks_head) return {url};
  require_file(response, url);
  return {url, tag_in(response), response.number_in("content-length")};
}

void download_web_file(const Version& version, const std::filesystem::path& partial,
                       const BytesDone& progress) {
  if (!version.tag.empty() && !describe_web_file(version.url, kAttempts).is_same(version))
    throw Refusal(version.url + ": has been replaced");
  const auto fetch = [&](std::int64_t from, const BodySink& sink) {
    Request request = web_request("GET", version.url);
    request.from = version.tag.empty() ? 0 : from;
    request.sink = sink;
    const Response response = send(request);
    require_file(response, version.url);
    if (version.tag.empty() || tag_in(response) == version.tag) return;
    std::filesystem::resize_file(partial, 0);
    throw Refusal(version.url + ": has been replaced");
  };
  download_into(partial, {.fetch = fetch, .bytes = version.bytes, .progress = progress});
}

}  // namespace

Versions list_versions(const std::string& url, int attempts) {
  if (url.starts_with("http")) return {describe_web_file(url, attempts)};
  Versions found = url.starts_with("s3://") ? list_bucket(S3Url(url), attempts)
                                            : hub::list_dataset(url, attempts);
  std::ranges::sort(found, {},
                    [](const Version& version) { return std::filesystem::path(version.url); });
  return found;
}

void download_version(const Version& version, const std::filesystem::path& partial,
                      const BytesDone& progress) {
  if (version.url.starts_with("http")) return download_web_file(version, partial, progress);
  if (version.url.starts_with("hf://"))
    return hub::download_from_dataset(version, partial, progress);
  const S3Url url(version.url);
  Bucket(url.bucket).download(url.key, {version.tag, version.bytes}, partial, progress);
}

}  // namespace trainyard::remote
