#pragma once

#include <string>
#include <vector>

#include "pipeline/config/setting.h"

namespace trainyard::report {

// In each format, a cell's text stays text.
struct Table {
  std::vector<std::string> header;
  std::vector<std::vector<Json>> rows;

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
