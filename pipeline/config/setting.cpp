#include "pipeline/config/setting.h"

#include <fmt/format.h>

#include <stdexcept>

namespace trainyard {

std::string_view name_of(Effect effect) {
  if (effect == Effect::kSweep) return "sweep";
  if (effect == Effect::kNightly) return "nightly";
  if (effect == Effect::kDeploy) return "deploy";
  if (effect == Effect::kPlacement) return "placement";
  return effect == Effect::kEvaluation ? "evaluation" : "result";
}

AnySetting::AnySetting(SettingList& list, std::string key, Effect effect, std::string expected,
                       Names names, Json default_value, std::string help)
    : key(std::move(key)),
      effect(effect),
      expected(std::move(expected)),
      names(names),
      default_value(std::move(default_value)),
      help(std::move(help)),
      value(this->default_value) {
  list.push_back(this);
}

void AnySetting::clear() {
  value = nullptr;
  origin.clear();
}

void AnySetting::reset() {
  clear();
  value = default_value;
}

void AnySetting::refuse(const std::string& problem) const {
  throw std::invalid_argument(fmt::format("{}{}: {}", given() ? origin + ": " : "", key, problem));
}

}  // namespace trainyard
