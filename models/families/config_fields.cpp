#include "models/families/config_fields.h"

#include <algorithm>
#include <fstream>
#include <stdexcept>

namespace trainyard::models {

ConfigFields::ConfigFields(std::filesystem::path file) : file_(std::move(file)) {
  constexpr std::uintmax_t kMostBytes = 4U << 20U;
  constexpr int kDeepest = 100;
  std::ifstream stream(file_);
  if (!stream || !std::filesystem::is_regular_file(file_))
    refuse("cannot be read; a model folder needs it");
  if (std::filesystem::file_size(file_) > kMostBytes) refuse("is over 4 MiB, which no real one is");
  const auto limit_depth = [&](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
    if (depth > kDeepest) refuse("is nested too deep");  // copying a value recurses
    return true;
  };
  fields_ = nlohmann::json::parse(stream, limit_depth, /*allow_exceptions=*/false);
  if (!fields_.is_object()) refuse("is not a JSON object; copy the model folder again");
}

ConfigFields ConfigFields::of(nlohmann::json fields, std::filesystem::path file) {
  ConfigFields config;
  config.file_ = std::move(file);
  config.fields_ = std::move(fields);
  return config;
}

void ConfigFields::add_defaults(const nlohmann::json& defaults) {
  for (const auto& [key, value] : defaults.items()) fields_.emplace(key, value);
}

nlohmann::json ConfigFields::find(const std::string& key) const {
  const nlohmann::json::json_pointer pointer("/" + key);
  return fields_.contains(pointer) ? fields_.at(pointer) : nlohmann::json();
}

std::int64_t ConfigFields::size(const std::string& key,
                                std::optional<std::int64_t> fallback) const {
  constexpr std::int64_t kLargest = 1 << 24;
  const nlohmann::json value = find(key);
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_number_integer() || value < 1 || value > kLargest) {
    refuse_field(key, "a whole number from 1 to " + std::to_string(kLargest));
  }
  return value.get<std::int64_t>();
}

double ConfigFields::positive(const std::string& key, std::optional<double> fallback) const {
  const nlohmann::json value = find(key);
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_number() || value <= 0) refuse_field(key, "a positive number");
  return value.get<double>();
}

bool ConfigFields::flag(const std::string& key, bool fallback) const {
  require(key, {true, false});
  const nlohmann::json value = find(key);
  return value.is_null() ? fallback : value.get<bool>();
}

std::string ConfigFields::text(const std::string& key) const {
  const nlohmann::json value = find(key);
  if (!value.is_string()) refuse_field(key, "a string");
  return value.get<std::string>();
}

std::int64_t ConfigFields::count(const std::string& key, std::int64_t fallback) const {
  return find(key) == 0 ? 0 : size(key, fallback);
}

std::optional<std::int64_t> ConfigFields::index(const std::string& key, std::int64_t end) const {
  const nlohmann::json value = find(key);
  if (!value.is_number_unsigned() || value >= end) return std::nullopt;
  return value.get<std::int64_t>();
}

std::vector<double> ConfigFields::positives(const std::string& key, std::int64_t length) const {
  const nlohmann::json values = find(key);
  const auto is_positive = [](const nlohmann::json& one) { return one.is_number() && one > 0; };
  if (!values.is_array() || std::ssize(values) != length ||
      !std::ranges::all_of(values, is_positive))
    refuse(key + " must be a list of " + std::to_string(length) + " positive numbers");
  return values.get<std::vector<double>>();
}

std::vector<bool> ConfigFields::flags_by_layer(const std::string& key, std::int64_t layers,
                                               const nlohmann::json& yes,
                                               const nlohmann::json& no) const {
  const nlohmann::json values = find(key);
  if (!values.is_array() || std::ssize(values) < layers)
    refuse(key + " must be a list with an entry for each of " + std::to_string(layers) + " layers");
  std::vector<bool> flags;
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    if (values[layer] != yes && values[layer] != no)
      refuse_field(key + "/" + std::to_string(layer), yes.dump() + " or " + no.dump());
    flags.push_back(values[layer] == yes);
  }
  return flags;
}

std::vector<std::string> ConfigFields::texts_in(const std::string& key) const {
  const nlohmann::json values = find(key);
  if (!values.is_object() || !std::ranges::all_of(values, &nlohmann::json::is_string))
    refuse(key + " must be an object of strings");
  return {values.begin(), values.end()};
}

void ConfigFields::require(const std::string& key,
                           std::initializer_list<nlohmann::json> supported) const {
  const nlohmann::json value = find(key);
  if (value.is_null() || std::ranges::find(supported, value) != supported.end()) return;
  refuse_field(key, "one of " + nlohmann::json(nlohmann::json::array_t(supported)).dump());
}

void ConfigFields::forbid(const std::string& key) const {
  if (!find(key).empty()) refuse(key + " is not supported; it must be absent or null");
}

void ConfigFields::refuse(const std::string& problem) const {
  throw std::invalid_argument(file_.string() + ": " + problem);
}

void ConfigFields::refuse_field(const std::string& key, const std::string& expected) const {
  refuse(key + " must be " + expected + ", but is " + find(key).dump());
}

}  // namespace trainyard::models
