#pragma once

#include "data/corpus/examples.h"

// Records for DPO: a prompt with a chosen and a rejected response. What is wrong throws BadRecord.
namespace trainyard::data {

bool is_preference(const Record& record);
// Strings with nothing but "prompt" before them, which TRL does not put into a chat template.
bool is_plain_preference(const Record& record);
// The field that holds the prompt; null if that is the common start of the two responses.
const char* prompt_field_of(const Record& record);

Example read_plain_preference(const Record& record);
// `prompt_field` may be null.
Example read_chat_preference(const Record& record, const char* prompt_field);
Example paired(Example chosen, Example rejected);

}  // namespace trainyard::data
