#pragma once

#include "data/corpus/csv_rows.h"
#include "data/corpus/record.h"

namespace trainyard::data {

struct CsvHeader {
  CsvDialect dialect;
  std::vector<std::string> names;
  std::int64_t line = 0;
  std::int64_t lines_above = 0;  // that are not blank
};

// The header is the first line that has all wanted fields as cells, with whichever delimiter gives
// that. Titles may stand above it, but nothing that looks like a row of the same table.
class CsvHeaderSearch {
 public:
  // `usual` is the dialect that the file's name suggests.
  CsvHeaderSearch(const TextFile& file, CsvDialect usual, const WantedFields& wanted)
      : file_(file), usual_(usual), wanted_(wanted) {}

  // The header, if this part ends it.
  std::optional<CsvHeader> take(const LinePart& part);
  // Refuses the file for lack of a header, unless it is blank.
  void give_up() const;

 private:
  [[nodiscard]] CsvHeader best_reading(std::string_view text, std::int64_t line) const;
  [[nodiscard]] std::int64_t count_wanted(const CsvHeader& header) const;
  [[nodiscard]] bool is_below_table(const CsvHeader& header) const;

  const TextFile& file_;
  CsvDialect usual_;
  const WantedFields& wanted_;
  std::string waiting_;
  std::vector<CsvHeader> above_;
};

}  // namespace trainyard::data
