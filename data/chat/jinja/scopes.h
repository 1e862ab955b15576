#pragma once

#include "data/chat/jinja/values.h"

namespace trainyard::jinja {

// The variables of one rendering, and its limits.
struct Scopes {
  Scopes(Fields variables, std::int64_t most_steps);

  // Undefined if there is none of that name.
  [[nodiscard]] Value find(const std::string& name) const;
  // For each turn of a loop and each call of a macro.
  void count_step();

  std::vector<Fields> frames;     // the innermost last
  std::size_t first_visible = 0;  // a macro sees its own frames, and the first

 private:
  std::int64_t steps_left_;
  const char* stack_start_;
};

}  // namespace trainyard::jinja
