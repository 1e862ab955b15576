#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pipeline/config/setting.h"

namespace trainyard::report {

// In each format, a cell's text stays text.
struct Table {
  std::vector<std::string> header;
  std::vector<std::vector<Json>> rows;
  // With this, the text keeps to the terminal: columns that do not fit follow in further blocks,
  // each of which starts with this one.
  std::optional<std::size_t> name_column = std::nullopt;

  [[nodiscard]] std::string as_text() const;
  [[nodiscard]] std::string as_markdown() const;
  // With numbers in full.
  [[nodiscard]] std::string as_csv() const;
};

// For people: numbers are rounded, and null is empty.
std::string cell_text(const Json& value);
// The same with all digits.
std::string exact_text(const Json& value);

}  // namespace trainyard::report
