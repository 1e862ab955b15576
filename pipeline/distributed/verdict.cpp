#include "pipeline/distributed/verdict.h"

namespace trainyard::distributed {
namespace {

// The value is the kind as one digit, then the message.
constexpr const char* kKey = "verdict";

Verdict parse(const std::string& value) {
  return {static_cast<Verdict::Kind>(value[0] - '0'), value.substr(1)};
}

}  // namespace

Verdict post_verdict(Store& store, const Verdict& verdict) {
  return parse(
      store.replace(kKey, "", std::to_string(static_cast<int>(verdict.kind)) + verdict.message));
}

std::optional<Verdict> posted_verdict(Store& store) {
  const std::string value = store.peek(kKey);
  return value.empty() ? std::nullopt : std::optional(parse(value));
}

}  // namespace trainyard::distributed
