#pragma once

#include <array>

#include "data/corpus/examples.h"

// The fields that the layouts of examples and of preference pairs share.
namespace trainyard::data {

inline constexpr std::array kChatFields{"messages", "conversations", "conversation"};

// Not if it is null: a table has a null where its JSON Lines twin has nothing.
bool has(const Record& record, const char* name);
// Null if there is none.
const char* chat_field_of(const Record& record);
// In a CSV cell they are JSON text, or Python's repr, which reading then refuses.
bool holds_messages(const Record& record, const char* name);
// Refuses a null.
std::string text_in(const Record& record, const char* name);
// The history, and then the instruction with its input.
void add_alpaca_prompt(const Record& record, Example& example);

}  // namespace trainyard::data
