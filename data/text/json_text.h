#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

// JSON that others wrote.
namespace trainyard::data {

constexpr int kDeepestJson = 100;

// Follows the brackets of JSON that comes byte by byte.
class JsonNesting {
 public:
  void take(char byte);
  [[nodiscard]] int depth() const { return depth_; }
  [[nodiscard]] bool in_string() const { return in_string_; }

 private:
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

// Throws std::invalid_argument with the cause, for the caller to say where. Nesting is limited,
// since copying a value recurses.
nlohmann::json parse_json(std::string_view text);
nlohmann::ordered_json parse_ordered_json(std::string_view text);

// What the exception says, without the library's number for it.
std::string cause_of(const std::exception& json_error);

}  // namespace trainyard::data
