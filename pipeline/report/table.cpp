#include "pipeline/report/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "pipeline/config/toml_text.h"
#include "pipeline/run/console.h"

namespace trainyard::report {
namespace {

using Lines = std::vector<std::vector<std::string>>;

Lines spelled(const Table& table, std::string (*spell)(const Json&)) {
  Lines lines(1);
  for (const std::string& name : table.header) lines[0].push_back(spell(name));
  for (const std::vector<Json>& row : table.rows) {
    std::ranges::transform(row, std::back_inserter(lines.emplace_back()), spell);
  }
  return lines;
}

std::string markdown_cell(const Json& value) {
  std::string escaped;
  for (const char c : without_controls(cell_text(value))) {
    if (std::string_view(R"(\`*_[]<>|~&$@#)").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string csv_cell(const Json& value) {
  std::string text = exact_text(value);
  // A spreadsheet would run these as formulas.
  if (value.is_string() && text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  if (text.find_first_of(",;\"\n\r\t") == std::string::npos) return text;
  std::string quoted;
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return '"' + quoted + '"';
}

}  // namespace

std::string exact_text(const Json& value) {
  if (value.is_null()) return "";
  // Through JSON, which replaces bytes that are not UTF-8.
  if (value.is_string())
    return Json::parse(value.dump(-1, ' ', false, Json::error_handler_t::replace));
  return toml_value(value);
}

std::string cell_text(const Json& value) {
  if (!value.is_number_float()) return exact_text(value);
  const auto number = value.get<double>();
  const bool whole_part_is_enough = std::abs(number) >= 1e4 && std::abs(number) < 1e15;
  return whole_part_is_enough ? fmt::format("{:.0f}", number) : fmt::format("{:.5g}", number);
}

std::string Table::as_text() const {
  const Lines lines =
      spelled(*this, [](const Json& value) { return without_controls(cell_text(value)); });
  std::vector<std::size_t> widths(header.size(), 0);
  for (const auto& cells : lines) {
    for (std::size_t column = 0; column < cells.size(); ++column)
      widths[column] = std::max(widths[column], cells[column].size());
  }
  std::string text;
  for (const auto& cells : lines) {
    for (std::size_t column = 0; column < cells.size(); ++column)
      text += fmt::format("{:{}}", cells[column], widths[column] + 2);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string Table::as_markdown() const {
  Lines lines = spelled(*this, markdown_cell);
  lines.insert(lines.begin() + 1, std::vector<std::string>(header.size(), "---"));
  std::string text;
  for (const auto& cells : lines) text += fmt::format("| {} |\n", fmt::join(cells, " | "));
  return text;
}

std::string Table::as_csv() const {
  std::string text;
  for (const auto& cells : spelled(*this, csv_cell))
    text += fmt::format("{}\n", fmt::join(cells, ","));
  return text;
}

}  // namespace trainyard::report
