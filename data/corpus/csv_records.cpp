#include "data/corpus/csv_records.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/corpus/csv_header.h"
#include "data/corpus/pieces.h"
#include "data/text/plural.h"
#include "data/text/white_space.h"

namespace trainyard::data {
namespace {

constexpr std::string_view kUnquoted =
    ". In a corpus whose quotes are all plain text, set data.quoted_cells = false";

bool may_hold_rows(const std::string& cell) {
  return cell.find('\n') != std::string::npos && cell.find('\t') != std::string::npos;
}

class CsvTable {
 public:
  CsvTable(const TextFile& file, CsvHeader header, const WantedFields& wanted,
           const RecordSink& sink)
      : file_(file), header_(std::move(header)), sink_(sink), splitter_(header_.dialect) {
    while (header_.names.back().empty()) header_.names.pop_back();
    for (std::size_t column = 0; column < header_.names.size(); ++column) {
      const std::string& name = header_.names[column];
      if (std::ranges::none_of(wanted, [&](const WantedField& field) { return field.is_in(name); }))
        continue;
      if (std::ranges::count(header_.names, name) > 1)
        file.refuse(header_.line, fmt::format("two columns are named \"{}\"; rename one", name));
      columns_.push_back(column);
    }
    if (header_.lines_above == 0) return;
    sink.note(fmt::format("{}:{}: taken as the header, with a title above it", file.path().string(),
                          header_.line));
  }

  void take(const LinePart& part) {
    if (std::optional<CsvRow> row = splitter_.take(part)) pass_on(*row);
    if (splitter_.open_bytes() <= kMaxRecordMiB << 20U) return;
    file_.refuse(
        splitter_.open_line(),
        fmt::format("the row is over {} MiB; split it, or close its quote", kMaxRecordMiB));
  }

  void finish() const {
    if (splitter_.open_line() == 0) return;
    file_.refuse(
        splitter_.open_line(),
        fmt::format("a quote is never closed; is the file cut short?{}", kUnquoted.substr(1)));
  }

 private:
  // As where files were joined.
  [[nodiscard]] bool repeats_header(const CsvRow& row) const {
    return std::ranges::equal(row.cells, header_.names, {}, [](std::string_view cell) {
      return trim(cell.substr(cell.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
    });
  }

  void pass_on(CsvRow& row) const {
    const std::size_t width = header_.names.size();
    while (row.cells.size() > width && is_blank(row.cells.back())) row.cells.pop_back();
    if (row.problem.empty() && std::ranges::all_of(row.cells, is_blank)) return;
    if (row.problem.empty() && repeats_header(row)) return sink_.skip_header();
    Record record{nlohmann::ordered_json::object(),
                  fmt::format("{}:{}", file_.path().string(), row.line), &header_.names};
    if (!row.problem.empty())
      return sink_.skip(BadRecord(fmt::format("{}: {}{}", record.origin, row.problem, kUnquoted)));
    if (row.cells.size() != width) {
      return sink_.skip(BadRecord(fmt::format(
          "{}: the row has {}, but the header names {}; put quotes around a cell with a "
          "delimiter or a line break in it, or remove the row",
          record.origin, counted(std::ssize(row.cells), "cell"), width)));
    }
    if (header_.dialect.delimiter == '\t' && std::ranges::any_of(row.cells, may_hold_rows))
      sink_.note(
          fmt::format("{}: a quoted cell holds tabs and line breaks{}", record.origin, kUnquoted));
    for (const std::size_t column : columns_) {
      std::string& cell = row.cells[column];  // an empty one is how a table writes null
      record.fields[header_.names[column]] =
          cell.empty() ? RecordJson() : RecordJson(std::move(cell));
    }
    sink_.take(std::move(record));
  }

  const TextFile& file_;
  CsvHeader header_;
  const RecordSink& sink_;
  CsvSplitter splitter_;
  std::vector<std::size_t> columns_;  // the wanted ones
};

}  // namespace

void read_csv_records(const TextFile& file, CsvDialect usual, const WantedFields& wanted,
                      const RecordSink& sink) {
  CsvHeaderSearch search(file, usual, wanted);
  std::optional<CsvTable> table;
  file.read_lines([&](const LinePart& part) {
    if (table) {
      table->take(part);
    } else if (std::optional<CsvHeader> header = search.take(part)) {
      table.emplace(file, *std::move(header), wanted, sink);
    }
  });
  table ? table->finish() : search.give_up();
}

}  // namespace trainyard::data
