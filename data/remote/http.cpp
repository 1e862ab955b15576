#include "data/remote/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <memory>

#include "data/text/regex.h"
#include "data/text/white_space.h"

namespace trainyard::remote {
namespace {

constexpr std::size_t kLargestAnswer = std::size_t{256} << 20U;

struct Transfer {
  const Request& request;
  CURL* curl;
  Response response;
  std::exception_ptr failure;  // must not unwind through libcurl

  [[nodiscard]] int status() const {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return static_cast<int>(status);
  }
};

std::size_t on_header(char* bytes, std::size_t, std::size_t count, void* context) {
  const std::string_view line(bytes, count);
  auto& headers = static_cast<Transfer*>(context)->response.headers;
  if (line.starts_with("HTTP/")) headers.clear();  // those of a redirect
  if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
    std::string name(line.substr(0, colon));
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    headers[name] = data::trim(line.substr(colon + 1));
  }
  return count;
}

std::size_t on_body(char* bytes, std::size_t, std::size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    const int status = transfer.status();
    if (transfer.request.sink && (status == 200 || status == 206)) {
      transfer.request.sink({bytes, count}, status);
      return count;
    }
    transfer.response.body.append(bytes, count);
    if (transfer.response.body.size() > kLargestAnswer)
      throw NetworkFailure("the answer is too long");
    return count;
  } catch (...) {
    transfer.failure = std::current_exception();
    return 0;
  }
}

int on_progress(void* watch, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return watch != nullptr && static_cast<Watch*>(watch)->is_cancelled ? 1 : 0;
}

void set_policy(CURL* curl) {
  constexpr long kPatienceSeconds = 120;
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "trainyard");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  for (const char* name : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const char* bundle = std::getenv(name)) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
  }
}

void set_credentials(CURL* curl, const Credentials& credentials) {
  if (!credentials.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, credentials.token.c_str());
  } else if (!credentials.user.empty()) {
    curl_easy_setopt(curl, CURLOPT_USERNAME, credentials.user.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, credentials.password.c_str());
  }
  if (credentials.aws_region.empty()) return;
  if (const char* bundle = std::getenv("AWS_CA_BUNDLE"); bundle != nullptr && *bundle != '\0')
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
  if (!credentials.user.empty())
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4,
                     ("aws:amz:" + credentials.aws_region + ":s3").c_str());
}

void set_request(CURL* curl, const Request& request) {
  constexpr long kMostRedirects = 10;
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
  if (request.method == "PUT" || request.method == "POST") {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                     static_cast<curl_off_t>(request.body.size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
  }
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.method == "HEAD" ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (request.from > 0)
    curl_easy_setopt(curl, CURLOPT_RANGE, (std::to_string(request.from) + "-").c_str());
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, request.follows_redirects ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMostRedirects);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, static_cast<long>(request.most_seconds));
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, request.watch);
  set_credentials(curl, request.credentials);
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

// Empty for what is no URL.
std::string origin_of(const std::string& text) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  if (curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK) return "";
  std::string origin;
  for (const CURLUPart which : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
    char* part = nullptr;
    if (curl_url_get(url.get(), which, &part, CURLU_DEFAULT_PORT) != CURLUE_OK) return "";
    origin.append(part).append(" ");
    curl_free(part);
  }
  return origin;
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::int64_t Response::number_in(const std::string& name) const {
  const std::string text = header(name);
  std::int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

Response send(const Request& request) {
  // It keeps the thread's connections open for the next request.
  thread_local const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  CURL* curl = handle.get();
  const std::unique_ptr<CURL, void (*)(CURL*)> reset_afterwards(curl, curl_easy_reset);
  Transfer transfer{request, curl};
  std::array<char, CURL_ERROR_SIZE> message{};
  set_policy(curl);
  set_request(curl, request);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, message.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  for (const std::string& header : request.headers)
    headers.reset(curl_slist_append(headers.release(), header.c_str()));
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  const CURLcode result = curl_easy_perform(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (result != CURLE_OK)
    throw NetworkFailure(message[0] != 0 ? message.data() : curl_easy_strerror(result));
  const int status = transfer.response.status = transfer.status();
  if (status == 408 || status == 429 || (status >= 500 && status != 501)) {
    throw NetworkFailure("the server answers with status " + std::to_string(status),
                         seconds_to_wait(transfer.response));
  }
  if (request.watch != nullptr && transfer.response.is_ok())
    request.watch->last_success = std::chrono::steady_clock::now();
  char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.response.redirect = redirect;
  return transfer.response;
}

bool have_same_origin(const std::string& url, const std::string& other) {
  return !origin_of(url).empty() && origin_of(url) == origin_of(other);
}

std::string url_escaped(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

std::string url_unescaped(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      curl_easy_unescape(nullptr, text.c_str(), 0, nullptr), curl_free);
  return plain.get();
}

std::string path_escaped(const std::string& path) {
  return data::replace_all(url_escaped(path), "%2F", "/");
}

}  // namespace trainyard::remote
