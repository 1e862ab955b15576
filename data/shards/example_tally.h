#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace trainyard::data {

// What encoding has noticed about a split's examples, counted by kind.
class ExampleWarnings {
 public:
  void add(const std::string& kind, const std::string& origin);
  // `error` starts with its origin.
  void add_skipped(const std::string& error);

  [[nodiscard]] std::int64_t skipped() const { return skipped_; }
  // Each with its count and its first origin.
  [[nodiscard]] std::vector<std::string> lines() const;

  friend void to_json(nlohmann::json& fields, const ExampleWarnings& warnings);
  friend void from_json(const nlohmann::json& fields, ExampleWarnings& warnings);

 private:
  std::map<std::string, std::pair<std::int64_t, std::string>>
      counts_;  // by kind, with the first origin
  std::int64_t skipped_ = 0;
  std::string first_skipped_;
};

// The sizes of a split's examples.
struct ExampleTally {
  std::vector<std::int64_t> lengths;  // in tokens
  std::int64_t targets = 0;
  ExampleWarnings warnings = {};

  // The fields "length", "trained_share" and "cut_short".
  [[nodiscard]] nlohmann::json describe(std::int64_t context) const;
};

}  // namespace trainyard::data
