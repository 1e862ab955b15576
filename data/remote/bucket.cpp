#include "data/remote/bucket.h"

#include <fmt/format.h>

#include <pugixml.hpp>

#include "data/remote/aws_profile.h"
#include "data/remote/digest.h"

namespace trainyard::remote {
namespace {

constexpr std::int64_t kPartBytes = 16 << 20;

class Xml {
 public:
  explicit Xml(const std::string& text) { document_.load_buffer(text.data(), text.size()); }

  [[nodiscard]] pugi::xml_node top() const { return document_.document_element(); }
  [[nodiscard]] bool is(std::string_view name) const { return top().name() == name; }
  [[nodiscard]] std::string text_of(const char* child) const { return top().child_value(child); }

 private:
  pugi::xml_document document_;
};

std::string unquoted(std::string etag) {
  std::erase(etag, '"');
  return etag;
}

// A name with a dot does not fit the certificate of a host that starts with it.
std::string url_of(const std::string& bucket, const AwsProfile& profile) {
  if (!profile.endpoint.empty()) return profile.endpoint + "/" + bucket;
  return bucket.find('.') == std::string::npos
             ? fmt::format("https://{}.s3.{}.amazonaws.com", bucket, profile.region)
             : fmt::format("https://s3.{}.amazonaws.com/{}", profile.region, bucket);
}

std::string part_of(const data::File& file, std::int64_t first, std::int64_t bytes) {
  std::string part(bytes, '\0');
  file.read_at(first, std::as_writable_bytes(std::span(part)));
  return part;
}

}  // namespace

Bucket::Bucket(std::string name, int attempts, Watch* watch)
    : name_(std::move(name)), retries_{attempts, /*are_told=*/false, watch}, watch_(watch) {}

Response Bucket::send_once(Request request, const std::string& key, const Query& query) const {
  AwsProfile profile = AwsProfile::read();
  if (const std::scoped_lock lock(guard_); !region_.empty()) profile.region = region_;
  // Before version 8.3, libcurl signs the query as it is written, so it must be sorted and escaped.
  request.url = url_of(name_, profile) + "/" + path_escaped(key);
  char mark = '?';
  for (const auto& [name, value] : query)
    request.url += std::exchange(mark, '&') + name + "=" + url_escaped(value);
  // With the body's hash, S3 refuses what has changed on the way.
  request.headers.push_back("x-amz-content-sha256: " +
                            digest_of_bytes(Digest::kSha256, request.body));
  if (request.method == "PUT" || request.method == "POST")
    request.headers.emplace_back(key.ends_with(".html") ? "Content-Type: text/html"
                                                        : "Content-Type: application/octet-stream");
  if (!profile.session_token.empty())
    request.headers.push_back("x-amz-security-token: " + profile.session_token);
  request.credentials = {
      .user = profile.key_id, .password = profile.secret, .aws_region = profile.region};
  request.watch = watch_;
  Response response = send(request);
  const std::string region = response.header("x-amz-bucket-region");
  if (!response.is_ok() && !region.empty() && region != profile.region &&
      region.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos) {
    const std::scoped_lock lock(guard_);
    region_ = region;
    throw NetworkFailure("the bucket lies in the region " + region);
  }
  // S3 reports these with a status of 400, or of 200 at the end of an upload in parts.
  if (request.method == "PUT" || request.method == "POST") {
    const std::string code = Xml(response.body).text_of("Code");
    if (code == "RequestTimeout" || (response.is_ok() && !code.empty()))
      throw NetworkFailure("S3 answers " + code);
  }
  return response;
}

// Only the error's code is passed on, since its other fields may hold the key and the signature.
void Bucket::refuse(const Response& response, const std::string& key) const {
  const std::string code = Xml(response.body).text_of("Code");
  std::string advice = "check the bucket's name, AWS_REGION and AWS_ENDPOINT_URL";
  if (response.status == 412 || code == "NoSuchKey") advice = "it has been replaced or deleted";
  if (response.status == 401 || response.status == 403 || code == "ExpiredToken") {
    advice = AwsProfile::read().key_id.empty()
                 ? "no keys were found in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or in "
                   "~/.aws/credentials. For a role or SSO, `aws configure export-credentials` "
                   "prints some"
                 : "check the AWS keys, and that they give access to it";
  }
  throw Refusal(fmt::format("s3://{}/{}: the store answers {}{}{:.60}; {}", name_, key,
                            response.status, code.empty() ? "" : " ", code, advice));
}

Response Bucket::call(const Request& request, const std::string& key, const Query& query,
                      bool may_be_missing) const {
  Response response;
  with_retries(retries_, [&] { response = send_once(request, key, query); });
  const bool is_missing =
      response.status == 404 || (response.status == 403 && request.method == "HEAD");
  if (!response.is_ok() && !(may_be_missing && is_missing)) refuse(response, key);
  return response;
}

Listing Bucket::list(const std::string& prefix) const {
  Listing objects;
  for (Query query{{"list-type", "2"}, {"prefix", prefix}};;) {
    const Xml page(call({}, "", query).body);
    if (!page.is("ListBucketResult"))
      throw Refusal("s3://" + name_ + ": the answer is no listing of S3; check AWS_ENDPOINT_URL");
    for (const pugi::xml_node object : page.top().children("Contents")) {
      const std::string key = object.child_value("Key");
      if (!key.ends_with('/'))
        objects[key] = {unquoted(object.child_value("ETag")),
                        object.child("Size").text().as_llong()};
    }
    if (page.text_of("IsTruncated") != "true") return objects;
    const std::string next = page.text_of("NextContinuationToken");
    if (std::exchange(query["continuation-token"], next) == next)
      throw NetworkFailure("the listing breaks off");
  }
}

std::optional<StoredObject> Bucket::describe(const std::string& key) const {
  const Response response = call({.method = "HEAD"}, key, {}, /*may_be_missing=*/true);
  // Some stores answer for a folder too.
  if (!response.is_ok() || response.header("etag").empty() ||
      response.header("content-type").find("directory") != std::string::npos)
    return std::nullopt;
  return StoredObject{unquoted(response.header("etag")), response.number_in("content-length")};
}

std::optional<std::string> Bucket::read(const std::string& key) const {
  Response response = call({}, key, {}, /*may_be_missing=*/true);
  return response.is_ok() ? std::optional(std::move(response.body)) : std::nullopt;
}

void Bucket::download(const std::string& key, const StoredObject& object,
                      const std::filesystem::path& partial, const BytesDone& progress) const {
  const auto fetch = [&](std::int64_t from, const BodySink& sink) {
    const Response response = send_once(
        {.headers = {"If-Match: \"" + object.etag + "\""}, .from = from, .sink = sink}, key);
    if (!response.is_ok()) refuse(response, key);
  };
  download_into(partial, {.fetch = fetch, .bytes = object.bytes, .progress = progress});
}

void Bucket::write(const std::string& key, std::string_view bytes) const {
  call({.method = "PUT", .body = bytes}, key);
}

void Bucket::upload(const std::string& key, const data::File& file) const {
  const std::int64_t bytes = file.size();
  if (bytes > kPartBytes) return upload_in_parts(key, file, bytes);
  write(key, part_of(file, 0, bytes));
}

void Bucket::upload_in_parts(const std::string& key, const data::File& file,
                             std::int64_t bytes) const {
  constexpr std::int64_t kMostParts = 10'000;
  constexpr std::size_t kAtOnce = 4;
  const std::int64_t part_bytes = std::max(kPartBytes, (bytes / kMostParts) + 1);
  const std::string id =
      Xml(call({.method = "POST"}, key, {{"uploads", ""}}).body).text_of("UploadId");
  std::vector<std::string> parts((bytes + part_bytes - 1) / part_bytes);
  side_by_side(parts.size(), kAtOnce, [&](std::size_t index) {
    const std::int64_t first = static_cast<std::int64_t>(index) * part_bytes;
    const std::string part = part_of(file, first, std::min(part_bytes, bytes - first));
    const std::string number = std::to_string(index + 1);
    const Response response =
        call({.method = "PUT", .body = part}, key, {{"partNumber", number}, {"uploadId", id}});
    parts[index] = fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", number,
                               response.header("etag"));
  });
  const std::string list =
      fmt::format("<CompleteMultipartUpload>{}</CompleteMultipartUpload>", fmt::join(parts, ""));
  call({.method = "POST", .body = list}, key, {{"uploadId", id}});
}

void Bucket::remove(const std::string& key) const {
  call({.method = "DELETE"}, key, {}, /*may_be_missing=*/true);
}

void Bucket::abort_uploads(const std::string& prefix) const {
  const Xml uploads(call({}, "", {{"prefix", prefix}, {"uploads", ""}}).body);
  for (const pugi::xml_node upload : uploads.top().children("Upload")) {
    const std::string key = upload.child_value("Key");
    if (key.starts_with(prefix))
      call({.method = "DELETE"}, key, {{"uploadId", upload.child_value("UploadId")}},
           /*may_be_missing=*/true);
  }
}

}  // namespace trainyard::remote
