#pragma once

#include <span>

#include "pipeline/evaluate/tasks/requests.h"
#include "pipeline/generate/text_generator.h"

namespace trainyard::tasks {

class TaskResult {
 public:
  // From the answers to requests_of(task).
  TaskResult(Task task, std::span<const Likelihood> likelihoods);
  // From the outputs for prompts_of(task).
  TaskResult(Task task, std::span<const Generated> outputs);

  // Runs the task's scorer, if it has one, and writes items/<name>.jsonl. Returns the metrics:
  // "<name>.accuracy" and so on.
  Json conclude(const std::filesystem::path& folder);

 private:
  void add(Json result);
  void add_scores(const std::filesystem::path& input);

  Task task_;
  std::vector<Json> items_;
};

}  // namespace trainyard::tasks
