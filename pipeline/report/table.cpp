#include "pipeline/report/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/text/utf8.h"
#include "pipeline/config/toml_text.h"
#include "pipeline/run/console.h"

namespace trainyard::report {
namespace {

using Lines = std::vector<std::vector<std::string>>;

constexpr std::size_t kGap = 2;

Lines spelled(const Table& table, std::string (*spell)(const Json&)) {
  Lines lines(1);
  for (const std::string& name : table.header) lines[0].push_back(spell(name));
  for (const std::vector<Json>& row : table.rows) {
    std::ranges::transform(row, std::back_inserter(lines.emplace_back()), spell);
  }
  return lines;
}

// Into pieces of so many characters.
std::vector<std::string> cut(const std::string& text, std::size_t width) {
  std::vector<std::string> pieces;
  std::size_t characters = 0;
  for (const char byte : text) {
    if (!data::continues_character(byte) && characters++ % width == 0) pieces.emplace_back();
    pieces.back() += byte;
  }
  return pieces;
}

// The columns of each block. It narrows those that would not fit even by themselves.
std::vector<std::vector<std::size_t>> divide_into_blocks(std::vector<std::size_t>& widths,
                                                         std::size_t name_column,
                                                         std::size_t room) {
  const std::size_t name_width = widths[name_column] =
      std::min(widths[name_column], (room - kGap) / 2);
  std::vector<std::vector<std::size_t>> blocks(1);
  for (std::size_t column = 0, used = 0; column < widths.size(); ++column) {
    widths[column] = std::min(widths[column], room - name_width - kGap);
    if (used + widths[column] > room) {
      blocks.push_back({name_column});
      used = name_width + kGap;
    }
    blocks.back().push_back(column);
    used += widths[column] + kGap;
  }
  return blocks;
}

// A cell that is wider than its column goes on in the next line.
std::string row_as_text(const std::vector<std::string>& cells,
                        const std::vector<std::size_t>& columns,
                        const std::vector<std::size_t>& widths) {
  std::vector<std::string> lines(1);
  std::size_t indent = 0;
  for (const std::size_t column : columns) {
    std::vector<std::string> pieces = cut(cells[column], widths[column]);
    lines.resize(std::max(lines.size(), pieces.size()), std::string(indent, ' '));
    pieces.resize(lines.size());
    for (std::size_t at = 0; at < lines.size(); ++at)
      lines[at] += fmt::format("{:{}}", pieces[at], widths[column] + kGap);
    indent += widths[column] + kGap;
  }
  std::string text;
  for (const std::string& line : lines)
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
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
  std::vector<std::size_t> widths(header.size(), 1);
  for (const auto& cells : lines) {
    for (std::size_t column = 0; column < cells.size(); ++column)
      widths[column] = std::max<std::size_t>(widths[column], data::count_characters(cells[column]));
  }
  const std::optional<std::size_t> room = name_column ? output_columns() : std::nullopt;
  const auto blocks =
      divide_into_blocks(widths, name_column.value_or(0), room.value_or(SIZE_MAX / 2));
  std::string text;
  for (const std::vector<std::size_t>& columns : blocks) {
    if (!text.empty()) text += '\n';
    for (const auto& cells : lines) text += row_as_text(cells, columns, widths);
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
