#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pipeline/distributed/store.h"

namespace trainyard::distributed {

// Why a job ends early. The first that reaches the store holds for all ranks.
struct Verdict {
  enum class Kind : std::uint8_t {
    kLost,      // a rank died or hangs, which a restart may fix
    kFailed,    // an error that a restart would meet again
    kBadInput,  // the user's input is at fault
    kStopped,   // a signal came while there was nothing to save
  };

  Kind kind = Kind::kFailed;
  std::string message;
};

// Both return the one that holds.
Verdict post_verdict(Store& store, const Verdict& verdict);
std::optional<Verdict> posted_verdict(Store& store);

}  // namespace trainyard::distributed
