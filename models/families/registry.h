#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/families/family.h"

namespace trainyard::models {

std::vector<std::string> model_types();
// Null if there is none of that name.
const Family* find_family(std::string_view model_type);
const Family& family_of(const ModelShape& shape);

}  // namespace trainyard::models
