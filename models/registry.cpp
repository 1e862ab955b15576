#include "models/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "models/gpt2.h"
#include "models/llama.h"

namespace trainyard::models {

const std::vector<Architecture>& architectures() {
  static const std::vector<Architecture> all{gpt2(), llama()};
  return all;
}

std::vector<std::string> architecture_names() {
  std::vector<std::string> names;
  for (const Architecture& architecture : architectures()) names.emplace_back(architecture.name);
  return names;
}

const Architecture* find_architecture(std::string_view name) {
  const auto found = std::ranges::find(architectures(), name, &Architecture::name);
  return found == architectures().end() ? nullptr : &*found;
}

const Architecture& architecture_of(const ModelSpec& spec) {
  const Architecture* found = find_architecture(spec.architecture);
  if (found == nullptr) throw std::logic_error("no architecture is called " + spec.architecture);
  return *found;
}

std::optional<ShapeProblem> find_shape_problem(const ModelSpec& spec) {
  const Architecture& architecture = architecture_of(spec);
  if (spec.width % spec.heads != 0) {
    return ShapeProblem{"heads",
                        fmt::format("{} heads do not divide the width of {}; choose a head "
                                    "count that does",
                                    spec.heads, spec.width)};
  }
  if (!architecture.groups_queries && spec.kv_heads != spec.heads) {
    return ShapeProblem{"kv_heads",
                        fmt::format("{} has no grouped-query attention; remove kv_heads "
                                    "or use the llama architecture",
                                    architecture.name)};
  }
  if (spec.heads % spec.kv_heads != 0) {
    return ShapeProblem{"kv_heads", fmt::format("{} key-value heads do not divide the {} heads; "
                                                "choose a count that does",
                                                spec.kv_heads, spec.heads)};
  }
  if (architecture.uses_rope && spec.head_width() % 2 != 0) {
    return ShapeProblem{"heads",
                        fmt::format("RoPE turns pairs, but width {} over {} heads gives an "
                                    "odd {}; change the width or the heads",
                                    spec.width, spec.heads, spec.head_width())};
  }
  return std::nullopt;
}

}  // namespace trainyard::models
