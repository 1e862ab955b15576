#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>

#include "data/corpus/text_file.h"

namespace trainyard::data {

// One object of a user's JSON file. "a.b" names field b of the object in field a, and "a.0" the
// first item of a list. What is wrong throws std::invalid_argument with file and line.
struct Record {
  // `setting` is the one that names the field, for the message.
  [[nodiscard]] const nlohmann::json& field(const std::string& name,
                                            std::string_view setting) const;
  [[nodiscard]] const std::string& text(const std::string& name, std::string_view setting) const;
  [[noreturn]] void refuse(std::string_view problem) const;

  nlohmann::json fields;
  std::string origin;  // "file:line"
};

// JSON Lines, or one JSON array of objects. Only one record is in memory at a time.
void read_records(const TextFile& file, const std::function<void(Record&&)>& sink);

}  // namespace trainyard::data
