#pragma once

#include <iconv.h>

#include <string>
#include <string_view>

namespace trainyard::data {

// Turns chunks of another encoding into UTF-8. What is invalid in it becomes invalid UTF-8.
class Transcoder {
 public:
  // Throws std::invalid_argument for a name that iconv does not know.
  explicit Transcoder(const std::string& encoding);
  Transcoder(const Transcoder&) = delete;
  Transcoder& operator=(const Transcoder&) = delete;
  ~Transcoder();

  static bool knows(const std::string& encoding);

  // A character that the chunk cuts off waits for the next; after the `last` it is invalid.
  std::string push(std::string_view bytes, bool last);

 private:
  iconv_t converter_;
  std::size_t unit_bytes_;
  std::string waiting_;
};

// The encoding that a byte-order mark at the start of these bytes stands for; else empty.
std::string encoding_marked_in(std::string_view bytes);

}  // namespace trainyard::data
