#pragma once

#include "models/registry.h"

namespace trainyard::models {

Architecture llama();

}  // namespace trainyard::models
