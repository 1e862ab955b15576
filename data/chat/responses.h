#pragma once

#include "data/chat/chat_template.h"

// Where the assistant's responses lie in a rendered chat.
namespace trainyard::data {

struct ByteSpan {
  std::size_t begin = 0;
  std::size_t end = 0;
};

// What a template does around a response, found by rendering a chat of two messages. All are empty
// if it refuses that chat.
struct TurnFormat {
  std::string header;        // what generation gives the model before it answers
  bool has_opening = false;  // the template puts more between that and the content
  std::string closing;       // what follows the content within the turn

  static TurnFormat of(const ChatTemplate& chat,
                       const RecordJson& variables = RecordJson::object());
};

struct Response {
  ByteSpan span;
  bool is_closed = false;  // it ends with a stop token
};

// For each trained message, from after its header through the stop token that closes it, and
// without what other messages put in between. In rising order. `stops` are the tokens' names.
std::vector<Response> find_responses(const jinja::Text& text, const Example& chat,
                                     const TurnFormat& format,
                                     const std::vector<std::string>& stops);

// The index of a key in a message, as in jinja::Mark; -1 if it has none.
int field_index(const RecordJson& message, const char* key);

}  // namespace trainyard::data
