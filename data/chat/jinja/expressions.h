#pragma once

#include <functional>

#include "data/chat/jinja/lexer.h"
#include "data/chat/jinja/values.h"

namespace trainyard::jinja {

// Objects of variables, the innermost last.
struct Scopes {
  // Null if there is none of that name.
  Value* find(const std::string& name);

  Values frames;
};

using Expression = std::function<Value(Scopes&)>;

// Filters and functions are looked up when they are used, so a branch that is not taken may hold
// ones that are not supported. Without `conditional`, it stops before an "if".
Expression parse_expression(Lexer& lexer, bool conditional = true);

}  // namespace trainyard::jinja
