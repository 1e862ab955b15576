#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pipeline/config/task_settings.h"

namespace trainyard::tasks {

enum class Kind : std::uint8_t { kPerplexity, kMultipleChoice, kLastWord };

struct Item {
  std::string context;
  std::vector<std::string> continuations;  // with the space that joins each to the context
  std::size_t answer = 0;
  // Of a perplexity item, as the file has it.
  std::int64_t bytes = 0;
  std::int64_t words = 0;

  bool operator==(const Item&) const = default;
};

// A task's items as text. What is wrong with its files throws std::invalid_argument.
struct Task {
  explicit Task(const TaskSettings& settings);

  std::string name;
  Kind kind;
  std::vector<Item> items;
};

// What one of the task's paths names: a local file, or those at a URL, which are downloaded.
Paths files_of(const TaskSettings& settings, const Path& path);

}  // namespace trainyard::tasks
