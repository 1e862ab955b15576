#pragma once

#include <string>

#include "data/corpus/records.h"

// Published scores for HellaSwag and WikiText are on tidied text. `recipe` is a task's cleanup.
namespace trainyard::tasks {

// Before its fields go into the prompt.
void prepare_record(data::Record& record, const std::string& recipe);
std::string clean_up(const std::string& text, const std::string& recipe);

}  // namespace trainyard::tasks
