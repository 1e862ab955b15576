#pragma once

#include "pipeline/evaluate/tasks/task.h"

namespace trainyard::tasks {

// From `path`, with the answers from `labels` if that is set.
std::vector<Item> read_multiple_choice(const TaskSettings& settings, const Path& path,
                                       const Path& labels);

}  // namespace trainyard::tasks
