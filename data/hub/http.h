#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>

// Single requests through libcurl. Redirects are the caller's, who decides what goes where.
namespace trainyard::hub {

struct Request {
  std::string url;
  std::string token;      // sent as a bearer's, unless it is empty
  std::int64_t from = 0;  // the first byte that is wanted
  // Gets the body of a 200 or 206, with that status. Without it a GET becomes a HEAD.
  std::function<void(std::string_view bytes, int status)> sink;
  std::string json;  // unless it is empty, the request is a POST of this
};

struct Response {
  int status = 0;
  std::map<std::string, std::string> headers;  // by lower-case name
  std::string redirect;                        // absolute; empty if there is none

  [[nodiscard]] std::string header(const std::string& name) const;
};

// Worth another try.
struct NetworkFailure : std::runtime_error {
  explicit NetworkFailure(const std::string& cause, int seconds = 0)
      : std::runtime_error(cause), seconds_to_wait(seconds) {}

  int seconds_to_wait;  // as the server has asked
};

Response send(const Request& request);

// In scheme, host and port.
bool have_same_origin(const std::string& url, const std::string& other);
// For one segment of a path.
std::string url_escaped(const std::string& text);

}  // namespace trainyard::hub
