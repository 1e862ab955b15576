#pragma once

#include <string_view>

namespace trainyard::app {

// What --version prints. It is compiled by itself, so that a commit rebuilds nothing else.
std::string_view build_facts();

}  // namespace trainyard::app
