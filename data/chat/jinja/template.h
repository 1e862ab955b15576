#pragma once

#include "data/chat/jinja/expressions.h"

// As much of Jinja as chat templates use: if, for, set, macro, filter, and the common filters and
// methods. Anything else throws std::invalid_argument with its name.
namespace trainyard::jinja {

struct Output;

class Template {
 public:
  explicit Template(std::string_view source);

  [[nodiscard]] Text render(Scopes scopes) const;

 private:
  std::function<void(Scopes&, Output&)> body_;
};

}  // namespace trainyard::jinja
