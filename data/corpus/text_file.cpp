#include "data/corpus/text_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "data/text/utf8.h"

namespace trainyard::data {

TextFile::TextFile(std::filesystem::path path, bool replace_invalid_utf8)
    : path_(std::move(path)), replace_invalid_utf8_(replace_invalid_utf8) {}

void TextFile::read_blocks(const BlockSink& sink) const {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  Utf8Stream stream;
  std::int64_t lines_before = 0;
  const auto pass_on = [&](std::string_view bytes, bool last) {
    const Utf8Stream::Text block = stream.push(bytes, last);
    const std::string_view text = block.text;
    const auto line_at = [&](std::size_t at) {
      return 1 + lines_before + std::ranges::count(text.substr(0, at), '\n');
    };
    if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
      refuse(line_at(zero),
             "holds a zero byte, so it is binary, UTF-16 or an archive; unpack it (gzip and zstd "
             "need not be), save it as UTF-8, or "
             "name only the text files, as in \"notes/**/*.txt\"");
    }
    if (block.first_invalid != std::string::npos && !replace_invalid_utf8_) {
      refuse(line_at(block.first_invalid),
             "is not valid UTF-8; convert the file, or set "
             "data.invalid_utf8 = \"replace\"");
    }
    lines_before = line_at(text.size()) - 1;
    if (!text.empty()) sink(text);
  };

  bool first = true;
  read_decompressed(path_, [&](std::string_view bytes) {
    if (std::exchange(first, false)) {
      if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
        refuse(1, "is UTF-16; save it as UTF-8");
      }
      if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
    }
    pass_on(bytes, false);
  });
  pass_on({}, true);
}

void TextFile::read_lines(const std::function<void(const LinePart&)>& sink) const {
  std::int64_t line = 1;
  bool after_return = false;  // an LF that follows belongs to the same line end
  read_blocks([&](std::string_view block) {
    const bool has_returns = block.find('\r') != std::string_view::npos;
    while (!block.empty()) {
      if (std::exchange(after_return, false) && block.starts_with('\n')) block.remove_prefix(1);
      const std::size_t end = has_returns ? block.find_first_of("\r\n") : block.find('\n');
      const bool ends_line = end != std::string_view::npos;
      sink({block.substr(0, end), line, ends_line});
      if (!ends_line) return;
      after_return = block[end] == '\r';
      block.remove_prefix(end + 1);
      ++line;
    }
  });
  sink({{}, line, true});
}

void TextFile::refuse(std::int64_t line, std::string_view problem) const {
  throw std::invalid_argument(fmt::format("{}:{}: {}", path_.string(), line, problem));
}

}  // namespace trainyard::data
