#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace trainyard::data {

// A chat template prints a tool's schema in the order of its keys.
using RecordJson = nlohmann::ordered_json;

constexpr std::size_t kMaxRecordMiB = 256;

// A fault of one record, after which its file can be read on.
struct BadRecord : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// A field that a reader will ask for, and the setting that names it.
struct WantedField {
  std::vector<std::string> names;  // any of them serves
  std::string setting;
  bool is_optional = false;  // a table need not have its column

  // Asks for every column that a table has.
  static WantedField all_others() { return {.is_optional = true}; }

  // One of them in any letter case, or what it is a part of.
  [[nodiscard]] bool is_in(std::string_view column) const;
  [[nodiscard]] std::string missing_among(const std::vector<std::string>& present) const;
};

using WantedFields = std::vector<WantedField>;

// One object of a JSON file, or a row of a table. "a.b" names field b of the object in field a, and
// "a.0" the first item of a list. A name in another letter case serves if there is just one.
// What is wrong throws BadRecord with file and line.
struct Record {
  // The first of its names that holds something, else the first that is there.
  [[nodiscard]] const std::string& name_of(const WantedField& wanted) const;
  // Null if there is none.
  [[nodiscard]] const RecordJson* find(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> names() const;
  // What to say of a field that it lacks.
  [[nodiscard]] std::string lack_of(const WantedField& wanted) const;
  // `setting` is the one that names the field, for the message.
  [[nodiscard]] const RecordJson& field(const std::string& name, std::string_view setting) const;
  [[nodiscard]] const std::string& text(const std::string& name, std::string_view setting) const;
  // A CSV cell holds a list as JSON.
  [[nodiscard]] RecordJson list(const std::string& name, std::string_view setting) const;
  [[noreturn]] void refuse(std::string_view problem) const;

  RecordJson fields;
  std::string origin;  // "file:line"
  // Only for CSV, whose cells are all text or null: every column, wanted or not.
  const std::vector<std::string>* columns = nullptr;
};

struct RecordSink {
  std::function<void(Record&&)> take;
  std::function<void(const BadRecord&)> skip = [](const BadRecord& bad) { throw bad; };
  // For what the user should know, and is no fault.
  std::function<void(const std::string&)> note = [](const std::string&) {};
  // For a row that equals the header, as where tables were joined.
  std::function<void()> skip_header = [] {};
};

}  // namespace trainyard::data
