#include "data/chat/jinja/scopes.h"

#include <stdexcept>

namespace trainyard::jinja {

Scopes::Scopes(Fields variables, std::int64_t most_steps)
    : frames{std::move(variables)},
      steps_left_(most_steps),
      stack_start_(static_cast<const char*>(__builtin_frame_address(0))) {}

Value Scopes::find(const std::string& name) const {
  for (std::size_t frame = frames.size(); frame-- > first_visible;) {
    if (const Value* value = jinja::find(frames[frame], name)) return *value;
  }
  const Value* global = jinja::find(frames.front(), name);
  return global == nullptr ? Value() : *global;
}

// Macros, blocks and brackets all nest, so the stack itself is measured.
void Scopes::count_step() {
  constexpr std::ptrdiff_t kMostStackBytes = 1 << 19;
  if (--steps_left_ < 0) throw std::invalid_argument("it loops too long");
  if (stack_start_ - static_cast<const char*>(__builtin_frame_address(0)) > kMostStackBytes)
    throw std::invalid_argument("its macros call each other too deep");
}

}  // namespace trainyard::jinja
