#include "pipeline/config/task_settings.h"

#include <fmt/format.h>

#include <algorithm>

namespace trainyard {

namespace {

void drop(const SettingList& unused, const std::string& reason) {
  for (AnySetting* setting : unused) {
    if (setting->given()) setting->refuse("has no effect " + reason + "; remove it");
    setting->clear();
  }
}

void fall_back_on_url(Path& path, Path& url) {
  const auto file_of = [](const AnySetting& setting) {
    return setting.origin.substr(0, setting.origin.rfind(':'));
  };
  if (url.has_value() &&
      (!path.has_value() || (file_of(path) == file_of(url) && !std::filesystem::exists(*path)))) {
    path.value = url.value;
    path.origin = url.origin;
  }
  url.clear();
}

void check_generation(TaskSettings& task) {
  if (std::ranges::count(*task.stop, "") > 0) task.stop.refuse("holds an empty string; remove it");
  const auto check_pattern = [](const auto& setting, const std::string& pattern) {
    if (pattern.find('\b') != std::string::npos)
      setting.refuse(R"(in double quotes, \b is a backspace; write the pattern in single quotes)");
  };
  for (const auto* one : {&task.extract, &task.extract_flexible})
    check_pattern(*one, one->value_or(""));
  for (const std::string& pattern : task.ignore.value_or({})) check_pattern(task.ignore, pattern);
  if (!task.scorer.has_value()) {
    drop({&task.scorer_dir, &task.scorer_timeout}, "without scorer");
    return;
  }
  if (!task.scorer_dir.has_value()) task.scorer_dir.value = task.scorer.base;
  const bool uses_answers = task.answer.given() || *task.fewshot > 0 || task.extract.has_value() ||
                            task.extract_flexible.has_value();
  if (!uses_answers) drop({&task.answer, &task.ignore, &task.ignore_case}, "without answer");
}

}  // namespace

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
  need(kind);
  fall_back_on_url(path, url);
  fall_back_on_url(fewshot_path, fewshot_url);
  need(path);
  if (!*chat) chat.clear();  // the default is no part of what tells evaluations apart
  const std::string on_kind = "on a task of the kind " + *kind;
  if (*kind == "multiple_choice" || *kind == "generate") {
    need(prompt);
    drop({&text_field, &document}, on_kind);
  } else {
    drop({&prompt, &description, &answer}, on_kind);
  }
  if (*kind != "multiple_choice")
    drop({&choices, &labels, &answer_kind, &choice_labels, &fewshot_labels}, on_kind);
  if (*kind == "generate") {
    check_generation(*this);
  } else {
    drop({&max_tokens, &stop, &extract, &extract_flexible, &ignore, &ignore_case, &scorer,
          &scorer_dir, &scorer_timeout},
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
  if (*kind == "generate") {
    std::vector<std::string> names;
    if (answer.has_value()) names.push_back(name + ".exact_match");
    if (extract_flexible.has_value()) names.push_back(name + ".exact_match_flexible");
    if (scorer.has_value()) names.push_back(name + ".score");
    return names;
  }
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

Paths TaskSettings::scorer_files() const {
  Paths files;
  for (const std::filesystem::path word : scorer.value_or({})) {
    std::error_code no_path;  // a word may be a whole script
    if (word.is_relative() && std::filesystem::is_regular_file(*scorer_dir / word, no_path))
      files.push_back((*scorer_dir / word).lexically_normal());
  }
  return files;
}

std::string task_named_in(std::string_view key) {
  if (!key.starts_with(kTasksPrefix)) return "";
  key.remove_prefix(kTasksPrefix.size());
  const std::size_t dot = key.rfind('.');
  return dot == std::string_view::npos ? "" : std::string(key.substr(0, dot));
}

}  // namespace trainyard
