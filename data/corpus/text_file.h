#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "data/corpus/decompress.h"

namespace trainyard::data {

// A long line comes in several parts. Lines end in LF, CRLF or CR, which the text lacks.
struct LinePart {
  std::string_view text;
  std::int64_t line;  // from 1
  bool ends_line;
};

struct Decoding {
  std::string encoding = "utf-8";  // a byte-order mark overrules it
  bool replaces_invalid = false;
  bool has_settings = false;  // whether messages may point to those under [data]
};

constexpr std::string_view kByteOrderMark = "\uFEFF";

// A user's file as valid UTF-8 without a byte-order mark.
class TextFile {
 public:
  // With a `location`, its bytes are there, and `path` is only its name.
  explicit TextFile(std::filesystem::path path, Decoding decoding = {},
                    std::filesystem::path location = {});

  // By its first bytes.
  [[nodiscard]] bool is_binary() const;
  [[nodiscard]] std::string read_all() const;
  void read_blocks(const BlockSink& sink) const;
  void read_lines(const std::function<void(const LinePart&)>& sink) const;
  [[noreturn]] void refuse(std::int64_t line, std::string_view problem) const;
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const std::filesystem::path& location() const {
    return location_.empty() ? path_ : location_;
  }
  [[nodiscard]] const Decoding& decoding() const { return decoding_; }

 private:
  std::filesystem::path path_;
  Decoding decoding_;
  std::filesystem::path location_;
};

}  // namespace trainyard::data
