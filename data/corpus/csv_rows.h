#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/corpus/text_file.h"

namespace trainyard::data {

constexpr std::size_t kMostColumns = 65536;

struct CsvDialect {
  static constexpr char kOneColumn = '\n';

  char delimiter = ',';
  bool quotes = true;
  bool padded = false;  // a space follows each delimiter
};

struct CsvRow {
  std::vector<std::string> cells;
  std::int64_t line = 0;  // its first
  std::string problem;    // empty if there is none
};

// Splits lines into rows by RFC 4180. A line break in a cell becomes LF.
class CsvSplitter {
 public:
  explicit CsvSplitter(CsvDialect dialect) : dialect_(dialect) {}

  // The row, if this part ends one.
  std::optional<CsvRow> take(const LinePart& part);

  // Of a row that has begun and not ended; else 0.
  [[nodiscard]] std::int64_t open_line() const { return row_.line; }
  [[nodiscard]] std::size_t open_bytes() const { return bytes_; }

 private:
  enum class State : std::uint8_t { kStart, kPlain, kQuoted, kAfterQuote, kBroken };

  void take_byte(char byte);
  void take_after_quote(char byte);
  void begin_cell();

  CsvDialect dialect_;
  CsvRow row_;
  State state_ = State::kStart;
  std::size_t bytes_ = 0;
  std::size_t spaces_ = 0;  // after a closing quote
};

}  // namespace trainyard::data
