#pragma once

#include <cstdint>

#include "pipeline/config/setting.h"

namespace trainyard::report {

enum class Page : std::uint8_t { kRuns, kNightly };

// One file that needs no network, whose scripts show this data.
std::string html_page(Page page, const Json& data);

}  // namespace trainyard::report
