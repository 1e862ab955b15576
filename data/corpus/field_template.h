#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/corpus/record.h"

namespace trainyard::data {

// Text with a record's fields in it, as in "Question: {question}\n". {{ and }} are braces.
class FieldTemplate {
 public:
  struct Part {
    std::string text;
    bool is_field = false;

    [[nodiscard]] std::string fill(const Record& record, std::string_view setting) const;
  };

  // Throws std::invalid_argument for a brace without its partner.
  explicit FieldTemplate(std::string_view source);

  // Null stands for no text, and a number for its digits.
  [[nodiscard]] std::string fill(const Record& record, std::string_view setting) const;
  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }
  [[nodiscard]] const std::string& source() const { return source_; }
  [[nodiscard]] bool has_field() const;
  void add_fields_to(WantedFields& wanted, const std::string& setting) const;

 private:
  std::string source_;
  std::vector<Part> parts_;
};

}  // namespace trainyard::data
