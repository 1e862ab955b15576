#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// Single requests through libcurl.
namespace trainyard::remote {

// Lets one thread watch and end the requests of another.
struct Watch {
  std::atomic<bool> is_cancelled = false;
  std::atomic<std::chrono::steady_clock::time_point> last_success;
};

struct Credentials {
  std::string token;  // a bearer's
  std::string user;
  std::string password;
  std::string aws_region;  // with one, the user and password are keys that sign for S3
};

using BodySink = std::function<void(std::string_view bytes, int status)>;

struct Request {
  std::string method = "GET";
  std::string url;
  std::vector<std::string> headers;  // as in "If-Match: x"
  std::string_view body;
  Credentials credentials;
  std::int64_t from = 0;  // the first byte that is wanted
  BodySink sink;          // gets the body of a 200 or 206, in place of the response
  bool follows_redirects = false;
  std::int64_t most_seconds = 0;  // 0: as long as bytes keep moving
  Watch* watch = nullptr;
};

struct Response {
  int status = 0;
  std::map<std::string, std::string> headers;  // by lower-case name
  std::string body;
  std::string redirect;  // absolute; empty if there is none

  [[nodiscard]] bool is_ok() const { return status / 100 == 2; }
  [[nodiscard]] std::string header(const std::string& name) const;
  // -1 if the header holds none.
  [[nodiscard]] std::int64_t number_in(const std::string& name) const;
};

// Worth another try.
struct NetworkFailure : std::runtime_error {
  explicit NetworkFailure(const std::string& cause, int seconds = 0)
      : std::runtime_error(cause), seconds_to_wait(seconds) {}

  int seconds_to_wait;  // as the server has asked
};

// An answer such as 403 or 404, which another try would get again.
struct Refusal : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Throws NetworkFailure, also for a status that may pass, such as 429 or 503.
Response send(const Request& request);

// In scheme, host and port.
bool have_same_origin(const std::string& url, const std::string& other);
// For one segment of a path, or one value of a query.
std::string url_escaped(const std::string& text);
std::string url_unescaped(const std::string& text);
// The same as url_escaped, but for its slashes.
std::string path_escaped(const std::string& path);

}  // namespace trainyard::remote
