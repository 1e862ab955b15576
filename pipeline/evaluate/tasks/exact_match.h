#pragma once

#include "data/text/regex.h"
#include "pipeline/evaluate/tasks/task.h"

namespace trainyard::tasks {

// Compares generated text with an item's answers, as the task's settings say.
class ExactMatch {
 public:
  explicit ExactMatch(const TaskSettings& settings);

  // The item's fields "answers", "extracted" and "exact_match", and the latter two for the flexible
  // pattern. None if it has no answer.
  [[nodiscard]] Json judge(const Item& item, const std::string& output) const;

 private:
  struct Extraction {
    std::string suffix;  // of the fields
    std::optional<data::Regex> pattern;
    bool takes_last = false;

    [[nodiscard]] std::optional<std::string> from(const std::string& text) const;
  };

  [[nodiscard]] std::string without_ignored(std::string text) const;

  std::vector<Extraction> extractions_;
  std::vector<data::Regex> ignored_;
  bool ignores_case_;
};

}  // namespace trainyard::tasks
