#include "data/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "data/text/white_space.h"

namespace trainyard::hub {
namespace {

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
  if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
    std::string name(line.substr(0, colon));
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    static_cast<Transfer*>(context)->response.headers[name] = data::trim(line.substr(colon + 1));
  }
  return count;
}

std::size_t on_body(char* bytes, std::size_t, std::size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    const int status = transfer.status();
    if (transfer.request.sink && (status == 200 || status == 206))
      transfer.request.sink({bytes, count}, status);
    return count;
  } catch (...) {
    transfer.failure = std::current_exception();
    return 0;
  }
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

Response send(const Request& request) {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  Transfer transfer{request, curl};
  std::array<char, CURL_ERROR_SIZE> message{};
  set_policy(curl);
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, message.data());
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.sink || !request.json.empty() ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  if (request.from > 0)
    curl_easy_setopt(curl, CURLOPT_RANGE, (std::to_string(request.from) + "-").c_str());
  if (!request.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> json_header(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  if (!request.json.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, json_header.get());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.json.c_str());
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, 30L);
  }
  const CURLcode result = curl_easy_perform(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (result != CURLE_OK)
    throw NetworkFailure(message[0] != 0 ? message.data() : curl_easy_strerror(result));
  transfer.response.status = transfer.status();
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

}  // namespace trainyard::hub
