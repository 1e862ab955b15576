#pragma once

#include <optional>

#include "data/chat/chat_template.h"

namespace trainyard {

struct Prompt {
  std::vector<data::Token> tokens;
  bool is_continued = false;  // the new text goes on from it, and is no message of its own
};

// Refuses a model that has none. `asked_by` is the flag or setting that needs it.
data::ChatTemplate require_chat_template(const data::Tokenizer& tokenizer,
                                         const std::string& asked_by, bool knows_date = true);
// Refuses text from the terminal that is not UTF-8.
void require_utf8(const std::string& typed);

// A user's message, after the system message if there is one.
data::Example first_turn(std::string message, const std::optional<std::string>& system = {});

Prompt text_prompt(const data::Tokenizer& tokenizer, std::string_view text);
// Up to where the assistant's response starts.
Prompt chat_prompt(const data::Tokenizer& tokenizer, const data::ChatTemplate& chat_template,
                   const data::Example& chat);

}  // namespace trainyard
