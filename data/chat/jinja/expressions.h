#pragma once

#include <functional>

#include "data/chat/jinja/lexer.h"
#include "data/chat/jinja/scopes.h"

namespace trainyard::jinja {

using Expression = std::function<Value(Scopes&)>;

// Filters and functions are looked up when they are used, so a branch that is not taken may hold
// ones that are not supported. Without `conditional`, it stops before an "if".
Expression parse_expression(Lexer& lexer, bool conditional = true);
// A chain of filters without its first bar, as after {% filter. They take the subject's value.
Expression parse_filters(Lexer& lexer, const Expression& subject);

}  // namespace trainyard::jinja
