#pragma once

#include "data/chat/chat_template.h"

namespace trainyard::data {

// What a template has made of a chat's text.
struct Printed {
  std::int64_t response_bytes = 0;    // of the trained messages' fields
  std::vector<std::string> warnings;  // one for each kind of thing that does not reach the model
};

// Jinja prints nothing for a misspelled name, or for a role or key that it has no case for. A
// message or a call that is left out throws std::invalid_argument.
Printed check_printed(const jinja::Text& text, const Example& chat, const ChatTemplate& source);

}  // namespace trainyard::data
