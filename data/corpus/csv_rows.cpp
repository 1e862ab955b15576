#include "data/corpus/csv_rows.h"

#include <fmt/format.h>

#include <utility>

#include "data/text/regex.h"

namespace trainyard::data {

std::optional<CsvRow> CsvSplitter::take(const LinePart& part) {
  if (row_.line == 0) {
    row_.line = part.line;
    begin_cell();
  }
  bytes_ += part.text.size() + 1;
  for (const char byte : part.text) take_byte(byte);
  if (!part.ends_line) return std::nullopt;
  if (state_ == State::kQuoted) {
    row_.cells.back() += '\n';
    return std::nullopt;
  }
  bytes_ = 0;
  return std::exchange(row_, {});
}

void CsvSplitter::begin_cell() {
  row_.cells.emplace_back();
  state_ = State::kStart;
  if (row_.cells.size() <= kMostColumns) return;
  row_.problem = fmt::format("the row has over {} cells", kMostColumns);
  state_ = State::kBroken;
}

void CsvSplitter::take_byte(char byte) {
  if (state_ == State::kQuoted && byte == '"') {
    state_ = State::kAfterQuote;
    spaces_ = 0;
  } else if (state_ == State::kQuoted || (state_ == State::kPlain && byte != dialect_.delimiter)) {
    row_.cells.back() += byte;
  } else if (state_ == State::kBroken) {
    return;
  } else if (byte == dialect_.delimiter) {
    begin_cell();
  } else if (state_ == State::kAfterQuote) {
    take_after_quote(byte);
  } else if (byte == '"' && dialect_.quotes) {
    state_ = State::kQuoted;
  } else if (byte != ' ' || !dialect_.padded) {
    row_.cells.back() += byte;
    state_ = State::kPlain;
  }
}

void CsvSplitter::take_after_quote(char byte) {
  std::string& cell = row_.cells.back();
  if (byte == '"' && spaces_ == 0) {
    cell += byte;
    state_ = State::kQuoted;
  } else if (byte == ' ') {
    ++spaces_;
  } else if (dialect_.delimiter == '\t' && cell.find_first_of("\n\t") == std::string::npos) {
    // Many TSV files quote nothing, so this is text that starts with a quotation.
    cell =
        fmt::format("\"{}\"{}{}", replace_all(cell, "\"", "\"\""), std::string(spaces_, ' '), byte);
    state_ = State::kPlain;
  } else {
    row_.problem = fmt::format(
        "cell {} goes on after its closing quote; write a quote inside a quoted cell twice",
        row_.cells.size());
    state_ = State::kBroken;
  }
}

}  // namespace trainyard::data
