#include "data/corpus/csv_header.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "data/text/white_space.h"

namespace trainyard::data {
namespace {

constexpr std::size_t kMostTitleLines = 30;
constexpr std::size_t kLongestHeader = 1U << 20U;

std::vector<std::string> names_in(std::string_view text, CsvDialect dialect) {
  const std::optional<CsvRow> row = CsvSplitter(dialect).take({text, 1, true});
  std::vector<std::string> names =
      row && row->problem.empty() ? row->cells : std::vector{std::string(text)};
  for (std::string& name : names) name = std::string(trim(name));
  return names;
}

bool is_padded(std::string_view text, CsvDialect dialect) {
  const std::optional<CsvRow> row = CsvSplitter(dialect).take({text, 1, true});
  return row && dialect.delimiter != '\t' &&
         std::any_of(row->cells.begin() + 1, row->cells.end(),
                     [](const std::string& cell) { return cell.starts_with(' '); });
}

std::int64_t count_filled(const CsvHeader& header) {
  return std::ssize(header.names) - std::ranges::count(header.names, "");
}

bool has_column(const CsvHeader& header, const WantedField& field) {
  return field.is_optional || std::ranges::any_of(header.names, [&](const std::string& name) {
           return field.is_in(name);
         });
}

}  // namespace

std::optional<CsvHeader> CsvHeaderSearch::take(const LinePart& part) {
  waiting_ += part.text;
  if (waiting_.size() > kLongestHeader) {
    give_up();
    file_.refuse(part.line,
                 "is over 1 MiB long, so it is no header; start the table with its columns' names");
  }
  if (!part.ends_line) return std::nullopt;
  const std::string text = std::exchange(waiting_, {});
  CsvHeader header = best_reading(text, part.line);
  if (count_filled(header) == 0) return std::nullopt;
  if (count_wanted(header) == std::ssize(wanted_)) {
    if (is_below_table(header)) give_up();
    header.lines_above = std::ssize(above_);
    return header;
  }
  if (std::ranges::any_of(std::string_view(",;\t|"), [&](char delimiter) {
        return std::cmp_greater_equal(std::ranges::count(text, delimiter), kMostColumns);
      })) {
    file_.refuse(part.line, fmt::format("the table has over {} columns; keep those that you need",
                                        kMostColumns));
  }
  if (text.starts_with('#')) header.names = {text};
  above_.push_back(header);
  if (above_.size() > kMostTitleLines) give_up();
  return std::nullopt;
}

CsvHeader CsvHeaderSearch::best_reading(std::string_view text, std::int64_t line) const {
  const auto merit = [&](const CsvHeader& one) {
    return std::pair(count_wanted(one), one.names.size());
  };
  CsvHeader best;
  for (const char delimiter : {usual_.delimiter, ',', ';', '\t', '|'}) {
    const CsvDialect dialect{delimiter, usual_.quotes, is_padded(text, {delimiter, usual_.quotes})};
    const CsvHeader reading{dialect, names_in(text, dialect), line};
    if (merit(reading) > merit(best)) best = reading;
  }
  // Who writes semicolons between columns leaves the commas of a lone one unquoted.
  if (best.names.size() == 1 && best.dialect.delimiter != '\t')
    best.dialect = {CsvDialect::kOneColumn, usual_.quotes};
  return best;
}

std::int64_t CsvHeaderSearch::count_wanted(const CsvHeader& header) const {
  return std::ranges::count_if(wanted_,
                               [&](const WantedField& field) { return has_column(header, field); });
}

// A title's commas have spaces after them.
bool CsvHeaderSearch::is_below_table(const CsvHeader& header) const {
  if (above_.empty() || above_.back().line + 1 != header.line) return false;
  const CsvHeader& last = above_.back();
  if (header.names.size() == 1)
    return !last.names[0].starts_with('#') && !last.names[0].starts_with("sep=");
  const int unnamed_index = last.names[0].empty() ? 1 : 0;  // as pandas writes it
  return last.dialect.delimiter == header.dialect.delimiter &&
         (header.dialect.padded || !last.dialect.padded || above_.size() > 1) &&
         count_filled(last) + unnamed_index >= std::max<std::int64_t>(2, count_filled(header));
}

void CsvHeaderSearch::give_up() const {
  if (above_.empty()) return;
  const CsvHeader& likeliest = *std::ranges::max_element(above_, {}, [&](const CsvHeader& one) {
    return std::pair(count_wanted(one), count_filled(one) > 1);
  });
  const WantedField& missing = *std::ranges::find_if(
      wanted_, [&](const WantedField& field) { return !has_column(likeliest, field); });
  file_.refuse(likeliest.line, missing.missing_among(likeliest.names) +
                                   ". A table needs a line with its columns' names");
}

}  // namespace trainyard::data
