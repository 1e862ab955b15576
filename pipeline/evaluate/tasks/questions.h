#pragma once

#include "data/corpus/record.h"
#include "pipeline/evaluate/tasks/task.h"

// For the kinds of task whose prompt is made from a record's fields.
namespace trainyard::tasks {

// Passes on each record of the path, and an item with its prompt and description. `wanted` has the
// fields that the caller reads.
void read_questions(const TaskSettings& settings, const Path& path, data::WantedFields wanted,
                    const std::function<void(const data::Record&, Item&&)>& take);

// The items of the kind "generate".
std::vector<Item> read_open_questions(const TaskSettings& settings, const Path& path);

}  // namespace trainyard::tasks
