#pragma once

#include "data/corpus/examples.h"

// From messages as OpenAI and ShareGPT write them to those that chat templates take. What is wrong
// throws BadRecord.
namespace trainyard::data {

// Appends the messages in this field. Without `trains`, they are all context.
void add_messages(const Record& record, const std::string& field, bool trains, Example& example);
// Takes the record's system message, tools and template variables.
void add_fields_beside_chat(const Record& record, Example& example);
// Does that too, and checks the whole.
void complete_chat(const Record& record, Example& example);

// For data.messages_field.
Example read_named_chat(const Record& record, const std::string& field);

// As a prompt: without the assistant's messages at its end.
Example read_unanswered_chat(const Record& record, const std::string& field);

// What complete_chat reads.
WantedField fields_beside_chats();

}  // namespace trainyard::data
