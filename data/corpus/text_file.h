#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include "data/corpus/decompress.h"

namespace trainyard::data {

// A long line comes in several parts. Lines end in LF, CRLF or CR, which the text lacks.
struct LinePart {
  std::string_view text;
  std::int64_t line;  // from 1
  bool ends_line;
};

// A user's file as valid UTF-8 without a byte-order mark.
class TextFile {
 public:
  TextFile(std::filesystem::path path, bool replace_invalid_utf8);

  void read_blocks(const BlockSink& sink) const;
  void read_lines(const std::function<void(const LinePart&)>& sink) const;
  [[noreturn]] void refuse(std::int64_t line, std::string_view problem) const;
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  bool replace_invalid_utf8_;
};

}  // namespace trainyard::data
