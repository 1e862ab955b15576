#pragma once

#include <span>

#include "pipeline/evaluate/tasks/requests.h"

namespace trainyard::tasks {

struct TaskResult {
  // From the answers to requests_of(task).
  TaskResult(const Task& task, std::span<const Likelihood> likelihoods);

  // As items/<name>.jsonl.
  void write_items(const std::filesystem::path& folder) const;

  std::string name;
  Json metrics;  // "<name>.accuracy" and so on
  std::vector<Json> items;
};

}  // namespace trainyard::tasks
