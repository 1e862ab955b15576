#include "data/text/json_text.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

namespace trainyard::data {

void JsonNesting::take(char byte) {
  if (std::exchange(escaped_, false)) return;
  if (byte == '"') in_string_ = !in_string_;
  if (in_string_) {
    escaped_ = byte == '\\';
  } else if (byte == '[' || byte == '{') {
    ++depth_;
  } else if (byte == ']' || byte == '}') {
    --depth_;
  }
}

namespace {

template <class Json>
Json parsed_as(std::string_view text) {
  JsonNesting nesting;
  for (const char byte : text) {
    nesting.take(byte);
    if (nesting.depth() > kDeepestJson)
      throw std::invalid_argument(fmt::format("JSON that is nested over {} deep", kDeepestJson));
  }
  try {
    return Json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    throw std::invalid_argument(fmt::format("not valid JSON ({})", cause_of(error)));
  }
}

}  // namespace

nlohmann::json parse_json(std::string_view text) { return parsed_as<nlohmann::json>(text); }

nlohmann::ordered_json parse_ordered_json(std::string_view text) {
  return parsed_as<nlohmann::ordered_json>(text);
}

std::string cause_of(const std::exception& json_error) {
  constexpr std::size_t kLongest = 200;
  std::string_view message = json_error.what();
  message.remove_prefix(message.find("] ") + 2);
  if (message.starts_with("parse error")) message.remove_prefix(message.find(" - ") + 3);
  return std::string(message.substr(0, std::min(kLongest, message.find("; last read"))));
}

}  // namespace trainyard::data
