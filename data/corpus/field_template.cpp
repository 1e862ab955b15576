#include "data/corpus/field_template.h"

#include <algorithm>
#include <stdexcept>

namespace trainyard::data {

FieldTemplate::FieldTemplate(std::string_view source) : source_(source) {
  while (!source.empty()) {
    const bool is_escape = source.starts_with("{{") || source.starts_with("}}");
    if (is_escape || (source[0] != '{' && source[0] != '}')) {
      if (parts_.empty() || parts_.back().is_field) parts_.emplace_back();
      parts_.back().text += source[0];
      source.remove_prefix(is_escape ? 2 : 1);
      continue;
    }
    const std::size_t close = source.find_first_of("{}", 1);
    if (source[0] == '}' || close == std::string_view::npos || source[close] != '}' || close == 1)
      throw std::invalid_argument("a brace must be part of a {field}, or be doubled");
    parts_.push_back({std::string(source.substr(1, close - 1)), true});
    source.remove_prefix(close + 1);
  }
}

std::string FieldTemplate::Part::fill(const Record& record, std::string_view setting) const {
  if (!is_field) return text;
  const RecordJson& value = record.field(text, setting);
  if (value.is_number()) return value.dump();
  return value.is_null() ? "" : record.text(text, setting);
}

std::string FieldTemplate::fill(const Record& record, std::string_view setting) const {
  std::string text;
  for (const Part& part : parts_) text += part.fill(record, setting);
  return text;
}

bool FieldTemplate::has_field() const { return std::ranges::any_of(parts_, &Part::is_field); }

void FieldTemplate::add_fields_to(WantedFields& wanted, const std::string& setting) const {
  for (const Part& part : parts_) {
    if (part.is_field) wanted.push_back({{part.text}, setting});
  }
}

}  // namespace trainyard::data
