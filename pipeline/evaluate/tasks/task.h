#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pipeline/config/task_settings.h"

namespace trainyard::tasks {

enum class Kind : std::uint8_t { kPerplexity, kMultipleChoice, kLastWord, kGenerate };

// A few-shot example.
struct Shot {
  std::string prompt;
  std::string continuation;

  bool operator==(const Shot&) const = default;
};

struct Item {
  // All that comes before the answer, as plain text.
  [[nodiscard]] std::string context() const;

  std::string prompt;
  // With the space that joins each to the prompt. For kGenerate, the right answers, if any.
  std::vector<std::string> continuations;
  std::size_t answer = 0;
  std::string description;
  std::vector<Shot> shots;
  std::string record;  // as JSON, for a scorer
  // Of a perplexity item, as the file has it.
  std::int64_t bytes = 0;
  std::int64_t words = 0;

  bool operator==(const Item&) const = default;
};

// A task's items as text. What is wrong with its files throws std::invalid_argument.
struct Task {
  explicit Task(const TaskSettings& from);

  const TaskSettings& settings;
  std::string name;
  Kind kind;
  std::vector<Item> items;
};

// What one of the task's paths names: a local file, or those at a URL, which are downloaded.
Paths files_of(const TaskSettings& settings, const Path& path);

}  // namespace trainyard::tasks
