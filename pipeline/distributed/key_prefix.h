#pragma once

#include <chrono>
#include <string>

#include "pipeline/distributed/membership.h"

namespace trainyard::distributed {

// torchrun's store keeps the keys of earlier attempts, and its hosts count attempts differently.
// So rank 0 draws a prefix, and gives it to each rank in answer to a token that is new as well.
std::string agree_on_key_prefix(const Membership& member, std::chrono::duration<double> patience);

}  // namespace trainyard::distributed
