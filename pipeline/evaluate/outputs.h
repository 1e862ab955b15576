#pragma once

#include "pipeline/evaluate/tasks/task.h"
#include "pipeline/generate/text_generator.h"
#include "pipeline/model_source/loaded_model.h"

namespace trainyard {

// The greedy output for each item of a task. The ranks share the work. A prompt that leaves too
// little of `context` for its output loses its start.
std::vector<Generated> generate_outputs(const LoadedModel& loaded, const tasks::Task& task,
                                        std::int64_t context, distributed::Group& group);

}  // namespace trainyard
