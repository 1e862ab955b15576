#pragma once

#include "pipeline/evaluate/tasks/task.h"

// The user's own program, which gives each generated output a number.
namespace trainyard::tasks {

// Refuses one that is not there or cannot be run, before any work is spent.
void check_scorer(const TaskSettings& settings);

// `input` has a JSON line for each of `count` items. A program that fails, hangs or writes anything
// but as many numbers throws std::runtime_error with the task's name.
std::vector<double> run_scorer(const TaskSettings& settings, const std::filesystem::path& input,
                               std::size_t count);

}  // namespace trainyard::tasks
