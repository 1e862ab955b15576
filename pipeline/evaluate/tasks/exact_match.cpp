#include "pipeline/evaluate/tasks/exact_match.h"

#include <algorithm>

#include "data/text/white_space.h"

namespace trainyard::tasks {

ExactMatch::ExactMatch(const TaskSettings& settings)
    : extractions_(1), ignores_case_(settings.ignore_case.value_or(false)) {
  if (settings.extract.has_value()) extractions_[0].pattern.emplace(*settings.extract);
  if (settings.extract_flexible.has_value())
    extractions_.push_back({"_flexible", data::Regex(*settings.extract_flexible), true});
  for (const std::string& pattern : settings.ignore.value_or({})) ignored_.emplace_back(pattern);
}

std::optional<std::string> ExactMatch::Extraction::from(const std::string& text) const {
  if (!pattern) return std::string(data::trim(text));
  std::optional<std::string> found;
  pattern->for_each_match(text, [&](std::string_view match, std::string_view group) {
    if (takes_last || !found) found = data::trim(pattern->has_group() ? group : match);
  });
  return found;
}

std::string ExactMatch::without_ignored(std::string text) const {
  for (const data::Regex& pattern : ignored_) text = pattern.replace(text, "");
  return text;
}

Json ExactMatch::judge(const Item& item, const std::string& output) const {
  Json fields = Json::object();
  if (item.continuations.empty()) return fields;
  for (const Extraction& extraction : extractions_) {
    // An answer in which the pattern finds nothing is already the bare result.
    std::vector<std::string> answers;
    answers.reserve(item.continuations.size());
    for (const std::string& text : item.continuations)
      answers.push_back(extraction.from(text).value_or(std::string(data::trim(text))));
    const std::optional<std::string> extracted = extraction.from(output);
    const auto is_given = [&](const std::string& answer) {
      const std::string expected = without_ignored(answer);
      const std::string given = without_ignored(extracted.value());
      return given == expected ||
             (ignores_case_ && data::Regex("(?i)" + data::Regex::escape(expected)).matches(given));
    };
    fields.emplace("answers", answers);
    fields["extracted" + extraction.suffix] = extracted ? Json(*extracted) : Json();
    fields["exact_match" + extraction.suffix] =
        extracted && std::ranges::any_of(answers, is_given) ? 1 : 0;
  }
  return fields;
}

}  // namespace trainyard::tasks
