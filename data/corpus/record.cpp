#include "data/corpus/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "data/text/json_text.h"
#include "data/text/white_space.h"

namespace trainyard::data {
namespace {

bool same_but_for_case(std::string_view one, std::string_view other) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(trim(one), trim(other), {}, lower, lower);
}

const RecordJson* find_directly(const RecordJson& value, const std::string& name) {
  if (const auto exact = value.find(name); exact != value.end()) return &*exact;
  if (!value.is_structured()) return nullptr;
  const RecordJson* found = nullptr;
  for (const auto& [key, item] : value.items()) {  // a list's keys are its indexes
    if (!same_but_for_case(key, name)) continue;
    if (found != nullptr) return nullptr;
    found = &item;
  }
  return found;
}

const RecordJson* find_in(const RecordJson& value, const std::string& name) {
  if (const RecordJson* found = find_directly(value, name)) return found;
  const std::size_t dot = name.rfind('.');
  const RecordJson* parent =
      dot == std::string::npos ? nullptr : find_in(value, name.substr(0, dot));
  return parent == nullptr ? nullptr : find_directly(*parent, name.substr(dot + 1));
}

}  // namespace

const RecordJson* Record::find(const std::string& name) const { return find_in(fields, name); }

const std::string& Record::name_of(const WantedField& wanted) const {
  const std::string* empty = nullptr;
  for (const std::string& name : wanted.names) {
    const RecordJson* value = find(name);
    if (value == nullptr) continue;
    if (value->is_string() ? !trim(value->get_ref<const std::string&>()).empty()
                           : !value->is_null())
      return name;
    if (empty == nullptr) empty = &name;
  }
  if (empty == nullptr) refuse(lack_of(wanted));
  return *empty;
}

std::vector<std::string> Record::names() const {
  if (columns != nullptr) return *columns;
  std::vector<std::string> keys;
  for (const auto& [key, value] : fields.items()) keys.push_back(key);
  return keys;
}

std::string Record::lack_of(const WantedField& wanted) const {
  return wanted.missing_among(names());
}

const RecordJson& Record::field(const std::string& name, std::string_view setting) const {
  if (const RecordJson* found = find(name)) return *found;
  refuse(lack_of({{name}, std::string(setting)}));
}

const std::string& Record::text(const std::string& name, std::string_view setting) const {
  const RecordJson& value = field(name, setting);
  if (value.is_string()) return value.get_ref<const std::string&>();
  refuse(
      fmt::format("the field \"{}\" must be a string, but is of type {}; fix or remove the record",
                  name, value.type_name()));
}

RecordJson Record::list(const std::string& name, std::string_view setting) const {
  const RecordJson& value = field(name, setting);
  if (!value.is_string() || !value.get_ref<const std::string&>().starts_with('[')) return value;
  try {
    return parse_ordered_json(value.get_ref<const std::string&>());
  } catch (const std::invalid_argument& error) {
    refuse(
        fmt::format(R"(the field "{}" is {}; write a list as in ["a", "b"])", name, error.what()));
  }
}

void Record::refuse(std::string_view problem) const {
  throw BadRecord(fmt::format("{}: {}", origin, problem));
}

bool WantedField::is_in(std::string_view column) const {
  if (names.empty()) return true;
  return std::ranges::any_of(names, [&](std::string_view name) {
    return same_but_for_case(column, name) ||
           same_but_for_case(column, name.substr(0, name.find('.')));
  });
}

std::string WantedField::missing_among(const std::vector<std::string>& present) const {
  constexpr std::size_t kLongestList = 400;
  std::string known = fmt::format("{}", fmt::join(present, ", "));
  if (known.size() > kLongestList)
    known = known.substr(0, known.rfind(' ', kLongestList)).substr(0, kLongestList) + " ...";
  const char* other_way =
      setting == "data.text_field"
          ? ". It takes a list if the files differ. To fine-tune on these fields instead, set "
            "data.prompt and data.response, or data.messages_field"
          : "";
  return fmt::format("no field \"{}\"; fix the record, or make {} name one of: {}{}",
                     fmt::join(names, "\" or \""), setting, known, other_way);
}

}  // namespace trainyard::data
