#pragma once

#include <string>
#include <vector>

namespace trainyard {

// The known key, or other name, that was most likely meant.
std::string nearest_key(const std::string& unknown, const std::vector<std::string>& known);

}  // namespace trainyard
