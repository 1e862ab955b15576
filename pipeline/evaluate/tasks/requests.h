#pragma once

#include "pipeline/evaluate/tasks/task.h"
#include "pipeline/generate/prompts.h"

namespace trainyard::tasks {

// How likely are the tokens from `first_target` on, after those before them?
struct Request {
  std::vector<data::Token> tokens;
  std::size_t first_target = 1;
};

struct Likelihood {
  double log = 0;
  bool greedy = true;  // each target was the model's first choice
  std::int64_t tokens = 0;
};

// For each continuation of each item, in order.
std::vector<Request> requests_of(const Task& task, const data::Tokenizer& tokenizer);
// For each item of a task that generates.
std::vector<Prompt> prompts_of(const Task& task, const data::Tokenizer& tokenizer);

}  // namespace trainyard::tasks
