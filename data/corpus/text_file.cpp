#include "data/corpus/text_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <stdexcept>
#include <utility>

#include "data/storage/files.h"
#include "data/text/transcoder.h"
#include "data/text/utf8.h"

namespace trainyard::data {
namespace {

std::string in_capitals(std::string name) {
  for (char& letter : name)
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return name;
}

}  // namespace

TextFile::TextFile(std::filesystem::path path, Decoding decoding, std::filesystem::path location)
    : path_(std::move(path)), decoding_(std::move(decoding)), location_(std::move(location)) {}

bool TextFile::is_binary() const {
  constexpr std::size_t kTellingBytes = 8192;
  const std::string start = first_decompressed(location()).substr(0, kTellingBytes);
  const std::string marked = encoding_marked_in(start);
  const std::string text =
      Transcoder(marked.empty() ? decoding_.encoding : marked).push(start, /*last=*/false);
  return text.find('\0') != std::string::npos || text.starts_with("%PDF-");
}

std::string TextFile::read_all() const {
  std::string text;
  read_blocks([&](std::string_view block) { text += block; });
  return text;
}

void TextFile::read_blocks(const BlockSink& sink) const {
  std::string encoding;
  std::optional<Transcoder> transcoder;
  Utf8Stream stream;
  std::int64_t lines_before = 0;
  bool at_start = true;
  const auto pass_on = [&](std::string_view bytes, bool last) {
    const Utf8Stream::Text block =
        transcoder ? stream.push(transcoder->push(bytes, last), last) : stream.push(bytes, last);
    std::string_view text = block.text;
    const auto line_at = [&](std::size_t at) {
      return 1 + lines_before + std::ranges::count(text.substr(0, at), '\n');
    };
    if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos) {
      refuse(line_at(zero),
             "holds a zero byte, so it is binary, or UTF-16 without a byte-order mark; "
             "save a document as UTF-8 text and a spreadsheet as CSV, or give an archive its "
             "extension");
    }
    if (block.first_invalid != std::string::npos && !decoding_.replaces_invalid) {
      refuse(line_at(block.first_invalid),
             fmt::format("is not valid {}; save the file as UTF-8{}", in_capitals(encoding),
                         decoding_.has_settings
                             ? R"(, or set data.encoding = "windows-1252" or whatever it is in, )"
                               R"(or data.invalid_utf8 = "replace")"
                             : ""));
    }
    lines_before = line_at(text.size()) - 1;
    if (!text.empty() && std::exchange(at_start, false) && text.starts_with(kByteOrderMark))
      text.remove_prefix(kByteOrderMark.size());
    if (!text.empty()) sink(text);
  };

  read_decompressed(location(), [&](std::string_view bytes) {
    if (encoding.empty()) {
      refuse_lfs_pointer(path_, bytes);
      encoding = encoding_marked_in(bytes);
      if (encoding.empty()) encoding = decoding_.encoding;
      if (encoding != "utf-8") transcoder.emplace(encoding);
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
    const bool has_feeds = block.find('\n') != std::string_view::npos;
    while (!block.empty()) {
      if (std::exchange(after_return, false) && block.starts_with('\n')) block.remove_prefix(1);
      std::size_t end = has_feeds ? block.find('\n') : std::string_view::npos;
      if (has_returns) end = std::min(end, block.substr(0, end).find('\r'));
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
