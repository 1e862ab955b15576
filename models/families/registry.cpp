#include "models/families/registry.h"

#include <algorithm>
#include <stdexcept>

// A row for each family: the function that its file defines.
#define TRAINYARD_FAMILIES(ROW) \
  ROW(gpt2)                     \
  ROW(llama)                    \
  ROW(qwen2)                    \
  ROW(qwen3)                    \
  ROW(mistral)                  \
  ROW(gemma3)                   \
  ROW(phi3)                     \
  ROW(olmo2)                    \
  ROW(smollm3)

namespace trainyard::models {

#define TRAINYARD_DECLARE(name) Family name();
TRAINYARD_FAMILIES(TRAINYARD_DECLARE)

namespace {

const std::vector<Family>& families() {
#define TRAINYARD_CALL(name) name(),
  static const std::vector<Family> all{TRAINYARD_FAMILIES(TRAINYARD_CALL)};
  return all;
}

}  // namespace

std::vector<std::string> model_types() {
  std::vector<std::string> names;
  for (const Family& family : families()) names.push_back(family.model_type);
  return names;
}

const Family* find_family(std::string_view model_type) {
  const auto found = std::ranges::find(families(), model_type, &Family::model_type);
  return found == families().end() ? nullptr : &*found;
}

const Family& family_of(const ModelShape& shape) {
  const Family* found = find_family(shape.architecture);
  if (found == nullptr) throw std::logic_error("no family is called " + shape.architecture);
  return *found;
}

}  // namespace trainyard::models
