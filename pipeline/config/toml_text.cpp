#include "pipeline/config/toml_text.h"

#include <fmt/format.h>

#include <cmath>
#include <regex>
#include <utility>

namespace trainyard {
namespace {

std::pair<std::string, std::string> table_and_name(const std::string& key) {
  const std::size_t dot = key.rfind('.');
  return {key.substr(0, dot), key.substr(dot + 1)};
}

}  // namespace

std::string toml_value(const Json& value) {
  if (value.is_null()) return "unset";
  if (value.is_object()) return "a table or a date";
  if (value.is_number_float() && !std::isfinite(value.get<double>())) {
    return fmt::format("{}", value.get<double>());
  }
  if (value.is_array()) {
    std::vector<std::string> items;
    for (const Json& item : value) items.push_back(toml_value(item));
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  // JSON's spelling is TOML's, except that TOML also forbids a raw DEL.
  return std::regex_replace(value.dump(-1, ' ', false, Json::error_handler_t::replace),
                            std::regex("\x7F"), "\\u007F");
}

std::string toml_document(const SettingList& settings, const Json& values) {
  std::string text;
  std::string open_table;
  for (const AnySetting* setting : settings) {
    const Json value = values.value(setting->key, Json());
    if (value.is_null()) continue;
    const auto [table, name] = table_and_name(setting->key);
    if (std::exchange(open_table, table) != table) text += fmt::format("\n[{}]\n", table);
    text += fmt::format("{} = {}\n", name, toml_value(value));
  }
  return text;
}

std::string settings_reference(const SettingList& settings) {
  std::string text;
  std::string open_table;
  for (const AnySetting* setting : settings) {
    const auto [table, name] = table_and_name(setting->key);
    if (std::exchange(open_table, table) != table) {
      text += fmt::format("\n## [{}]\n\n| key | default | affects | meaning |\n|---|---|---|---|\n",
                          table);
    }
    const Json& fallback = setting->default_value;
    text += fmt::format("| `{}` | {} | {} | {} Takes {}. |\n", name,
                        fallback.is_null() ? "" : "`" + toml_value(fallback) + "`",
                        name_of(setting->effect), setting->help, setting->expected);
  }
  return text;
}

}  // namespace trainyard
