#include "pipeline/config/task_settings.h"

#include <fmt/format.h>

#include <algorithm>

namespace trainyard {

void TaskSettings::check() {
  const AnySetting& first = **std::ranges::find_if(all, [&](const AnySetting* setting) {
    return setting->given() && task_named_in(setting->key) == name;
  });
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-';
  };
  if (!std::ranges::all_of(name, is_plain) || name == "train" || name == "validation") {
    first.refuse(
        "a task's name is made of letters, digits, _ and -, and is not train or validation");
  }
  const auto need = [&](const AnySetting& setting) {
    if (!setting.has_value())
      first.refuse(fmt::format("the task also needs {}: {}", setting.key, setting.expected));
  };
  const auto drop = [&](const SettingList& unused, const std::string& reason) {
    for (AnySetting* setting : unused) {
      if (setting->given()) setting->refuse("has no effect " + reason + "; remove it");
      setting->clear();
    }
  };
  need(kind);
  const auto file_of = [](const AnySetting& setting) {
    return setting.origin.substr(0, setting.origin.rfind(':'));
  };
  if (url.has_value() &&
      (!path.has_value() || (file_of(path) == file_of(url) && !std::filesystem::exists(*path)))) {
    path.value = url.value;
    path.origin = url.origin;
  }
  url.clear();
  need(path);
  const std::string on_kind = "on a task of the kind " + *kind;
  if (*kind == "multiple_choice") {
    need(prompt);
    drop({&text_field, &document}, on_kind);
  } else {
    drop({&prompt, &choices, &answer, &labels, &answer_kind, &choice_labels, &fewshot_labels},
         on_kind);
  }
  if (*kind == "perplexity") drop({&fewshot, &fewshot_path}, on_kind);
  if (labels.has_value()) drop({&answer}, "together with labels");
  if (choice_labels.has_value()) drop({&answer_kind}, "together with choice_labels");
  if (labels.has_value() && fewshot_path.has_value()) {
    need(fewshot_labels);
  } else {
    drop({&fewshot_labels}, "without both labels and fewshot_path");
  }
}

std::vector<std::string> TaskSettings::scores() const {
  if (*kind == "multiple_choice") return {name + ".accuracy", name + ".accuracy_norm"};
  if (*kind == "last_word") return {name + ".accuracy", name + ".perplexity"};
  return {name + ".bits_per_byte", name + ".loss", name + ".perplexity", name + ".word_perplexity"};
}

std::vector<std::string> TaskSettings::metrics() const {
  std::vector<std::string> all = scores();
  for (const std::string& score : scores()) {
    if (!score.ends_with(".loss") && !score.ends_with(".word_perplexity"))
      all.push_back(score + "_stderr");
  }
  all.push_back(name + ".items");
  if (*kind == "perplexity") all.push_back(name + ".tokens");
  return all;
}

std::string task_named_in(std::string_view key) {
  if (!key.starts_with(kTasksPrefix)) return "";
  key.remove_prefix(kTasksPrefix.size());
  const std::size_t dot = key.rfind('.');
  return dot == std::string_view::npos ? "" : std::string(key.substr(0, dot));
}

}  // namespace trainyard
