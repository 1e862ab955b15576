#include "pipeline/config/nightly_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/text/regex.h"
#include "pipeline/config/spelling.h"
#include "pipeline/config/toml_text.h"

namespace trainyard {
namespace {

Gate parse_gate(const Json& table) {
  const std::vector<std::string> keys{"metric", "min", "max", "max_regression", "models"};
  for (const auto& [key, value] : table.items()) {
    if (std::ranges::count(keys, key) == 0) {
      throw std::invalid_argument("unknown key " + key + did_you_mean(key, keys));
    }
  }
  const auto number = [&](const char* key) -> std::optional<double> {
    if (!table.contains(key)) return std::nullopt;
    if (table[key].is_number() && std::isfinite(table[key].get<double>())) return table[key];
    throw std::invalid_argument(
        fmt::format("{} must be a number, but is {}", key, toml_value(table[key])));
  };
  if (!table.value("metric", Json()).is_string())
    throw std::invalid_argument("it needs a metric, such as \"validation.bits_per_byte\"");
  Gate gate{table["metric"], number("min"), number("max"), number("max_regression")};
  if (!gate.min && !gate.max && !gate.max_regression)
    throw std::invalid_argument("it needs min, max or max_regression");
  if (gate.min && gate.max && gate.min > gate.max)
    throw std::invalid_argument("min is above max, so nothing could pass");
  if (gate.max_regression.value_or(0) < 0)
    throw std::invalid_argument("max_regression must be at least 0; 0.02 allows 2% worse");
  if (!table.contains("models")) return gate;
  if (!types::text_or_texts().parse(table["models"]))
    throw std::invalid_argument("models must be a list of names from nightly.models");
  for (const Json& name : table["models"]) gate.models.push_back(name);
  return gate;
}

// The C library takes an unknown zone for UTC. Without its database there is no telling.
bool is_unknown_zone(const std::string& zone) {
  const char* moved = std::getenv("TZDIR");
  const std::filesystem::path zones = moved != nullptr ? moved : "/usr/share/zoneinfo";
  return std::filesystem::exists(zones / "Etc/UTC") &&
         !std::filesystem::is_regular_file(zones / zone);
}

}  // namespace

std::vector<Gate> NightlySettings::parsed_gates() const {
  std::vector<Gate> parsed;
  for (const Json& table : gates.value) {
    try {
      parsed.push_back(parse_gate(table));
    } catch (const std::invalid_argument& error) {
      gates.refuse(fmt::format("gate {}: {}", parsed.size() + 1, error.what()));
    }
  }
  return parsed;
}

void NightlySettings::check() const {
  static_cast<void>(parsed_gates());
  if (time_zone.has_value() && is_unknown_zone(*time_zone))
    time_zone.refuse(*time_zone + " is no known zone; `timedatectl list-timezones` lists them");
  for (const Path& model : models.entries) {
    if (!data::Regex("[A-Za-z0-9][A-Za-z0-9_.-]{0,99}").matches(models.name_of(model)))
      model.refuse("a model's name is made of letters, digits, ., _ and -");
  }
}

}  // namespace trainyard
