#pragma once

#include <filesystem>

#include "pipeline/nightly/record.h"

namespace trainyard::nightly {

// history.jsonl: a record a line, the oldest first.
class History {
 public:
  // A damaged line gives a warning, and is written back as it is.
  explicit History(std::filesystem::path file);

  [[nodiscard]] std::vector<Record> records() const;
  [[nodiscard]] std::vector<Record> records_of(const std::string& model) const;
  // By the dates that name the nights. A night with another name follows all that ran before it.
  [[nodiscard]] std::vector<Record> by_date() const;
  // Those of one firing: the last by date, and the one that ran last.
  [[nodiscard]] std::vector<Record> latest() const;
  [[nodiscard]] std::vector<Record> last_firing() const;

  // Takes out the model's latest record if `again` only repeats it, and returns it.
  std::optional<Record> take_repeated(const Record& again);
  void add(const Record& record);
  // All or nothing.
  void write() const;

 private:
  struct Line {
    std::string text;
    std::optional<Record> record;
  };

  std::filesystem::path file_;
  std::vector<Line> lines_;
};

}  // namespace trainyard::nightly
