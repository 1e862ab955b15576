#pragma once

#include <string>

#include "data/corpus/records.h"

// Published scores for HellaSwag, MMLU and WikiText are on tidied text. `recipe` is a task's
// cleanup.
namespace trainyard::tasks {

// Before its fields go into the prompt.
void prepare_record(data::Record& record, const std::string& recipe);
std::string clean_up(const std::string& text, const std::string& recipe);
// MMLU lists its choices in the prompt, and scores their letters.
std::string clean_up_choice(const std::string& text, std::size_t index, const std::string& recipe);

}  // namespace trainyard::tasks
