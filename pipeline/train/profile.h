#pragma once

#include <filesystem>
#include <functional>

#include "pipeline/config/setting.h"

namespace trainyard {

// Where the time of `take_steps` goes, for each of its steps, the largest part first;
// docs/performance.md defines the fields. It also writes a trace in Chrome's format.
Json profile(const std::function<void()>& take_steps, int steps, bool on_gpu,
             const std::filesystem::path& trace);

}  // namespace trainyard
