#pragma once

#include "data/chat/jinja/expressions.h"

// As much of Jinja as chat templates use: if, for, set, and common filters. Anything else throws
// std::invalid_argument with its name.
namespace trainyard::jinja {

struct Rendering;

class Template {
 public:
  explicit Template(std::string_view source);

  // `variables` is an object.
  [[nodiscard]] std::string render(const Value& variables) const;

 private:
  std::function<void(Rendering&)> body_;
};

}  // namespace trainyard::jinja
