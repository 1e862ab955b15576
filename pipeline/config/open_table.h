#pragma once

#include <deque>

#include "pipeline/config/setting.h"

namespace trainyard {

// A table whose keys the user chooses, with a setting for each.
template <class T>
struct OpenTable {
  // Adds the setting, if the key lies in this table and is new.
  void declare(const std::string& entry_key) {
    if (!entry_key.starts_with(key + ".")) return;
    for (const Setting<T>& entry : entries) {
      if (entry.key == entry_key) return;
    }
    entries.emplace_back(all, entry_key, effect, type, nullptr, help);
  }

  [[nodiscard]] std::string name_of(const Setting<T>& entry) const {
    return entry.key.substr(key.size() + 1);
  }

  SettingList& all;
  std::string key;
  Effect effect;
  ValueType<T> type;
  std::string help;
  std::deque<Setting<T>> entries;  // a deque keeps their addresses
};

}  // namespace trainyard
