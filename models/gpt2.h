#pragma once

#include "models/registry.h"

namespace trainyard::models {

Architecture gpt2();

}  // namespace trainyard::models
