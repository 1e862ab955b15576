#include "data/text/transcoder.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <stdexcept>

namespace trainyard::data {
namespace {

std::size_t unit_bytes_of(const std::string& encoding) {
  if (strncasecmp(encoding.c_str(), "utf-32", 6) == 0) return 4;
  return strncasecmp(encoding.c_str(), "utf-16", 6) == 0 ? 2 : 1;
}

}  // namespace

Transcoder::Transcoder(const std::string& encoding)
    : converter_(iconv_open("UTF-8", encoding.c_str())), unit_bytes_(unit_bytes_of(encoding)) {
  if (reinterpret_cast<std::intptr_t>(converter_) == -1)
    throw std::invalid_argument("this system's iconv lacks the encoding " + encoding);
}

Transcoder::~Transcoder() { iconv_close(converter_); }

bool Transcoder::knows(const std::string& encoding) {
  try {
    const Transcoder tried(encoding);
    return !encoding.empty();
  } catch (const std::invalid_argument&) {
    return false;
  }
}

std::string Transcoder::push(std::string_view bytes, bool last) {
  waiting_ += bytes;
  std::string text;
  char* from = waiting_.data();
  std::size_t left = waiting_.size();
  std::array<char, 4096> block{};
  while (left > 0) {
    char* to = block.data();
    std::size_t room = block.size();
    const bool stopped = iconv(converter_, &from, &left, &to, &room) == SIZE_MAX;
    const int cause = stopped ? errno : 0;
    text.append(block.data(), to);
    if (cause == EINVAL && !last) break;
    if (cause != EINVAL && cause != EILSEQ) continue;
    text += '\xFF';
    const std::size_t skipped = std::min(left, unit_bytes_);
    from += skipped;
    left -= skipped;
  }
  waiting_.erase(0, waiting_.size() - left);
  if (last) {  // some encodings hold a letter back, in case an accent follows
    char* to = block.data();
    std::size_t room = block.size();
    iconv(converter_, nullptr, nullptr, &to, &room);
    text.append(block.data(), to);
  }
  return text;
}

std::string encoding_marked_in(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xEF\xBB\xBF")) return "utf-8";
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return "utf-32le";
  if (bytes.starts_with("\0\0\xFE\xFF"sv)) return "utf-32be";
  if (bytes.starts_with("\xFF\xFE")) return "utf-16le";
  return bytes.starts_with("\xFE\xFF") ? "utf-16be" : "";
}

}  // namespace trainyard::data
