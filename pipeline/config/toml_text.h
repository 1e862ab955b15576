#pragma once

#include <string>

#include "pipeline/config/setting.h"

namespace trainyard {

std::string toml_value(const Json& value);

// From an object of "table.key" to value, in the order of `settings`. Nulls are left out.
std::string toml_document(const SettingList& settings, const Json& values);

// The reference of all settings, in Markdown.
std::string settings_reference(const SettingList& settings);

}  // namespace trainyard
