#include "data/corpus/text_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "data/corpus/utf8.h"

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
             "holds a zero byte, so it is binary or UTF-16; save it as UTF-8, or "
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
  bool held_return = false;  // a block ended in CR, and the next may start with LF
  read_blocks([&](std::string_view block) {
    if (std::exchange(held_return, false) && !block.starts_with('\n')) sink({"\r", line, false});
    while (!block.empty()) {
      const std::size_t end = block.find('\n');
      const bool ends_line = end != std::string_view::npos;
      std::string_view text = block.substr(0, end);
      block.remove_prefix(ends_line ? end + 1 : block.size());
      if (text.ends_with('\r')) {
        text.remove_suffix(1);
        held_return = !ends_line;
      }
      sink({text, line, ends_line});
      if (ends_line) ++line;
    }
  });
  sink({{}, line, true});
}

void TextFile::refuse(std::int64_t line, std::string_view problem) const {
  throw std::invalid_argument(fmt::format("{}:{}: {}", path_.string(), line, problem));
}

}  // namespace trainyard::data
