#pragma once

#include <string>
#include <vector>

namespace trainyard {

// "; did you mean X?" with the known key, or other name, that was likely meant. Empty if all are
// far off.
std::string did_you_mean(const std::string& unknown, const std::vector<std::string>& known);

// The same for a setting, which may also have its name from transformers, TRL, peft or axolotl.
std::string suggest_setting(const std::string& unknown, const std::vector<std::string>& known);

}  // namespace trainyard
