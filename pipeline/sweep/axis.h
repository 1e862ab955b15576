#pragma once

#include "pipeline/config/config.h"

namespace trainyard::sweep {

constexpr std::int64_t kMostTrials = 10'000;

// The values that the matrix gives one key: a list, or a range.
class Axis {
 public:
  // Refuses, in the name of `matrix`, what the setting does not take.
  Axis(const AnySetting& setting, const Json& written, const AnySetting& matrix);

  [[nodiscard]] const std::string& key() const { return key_; }
  // Empty for a range without a count, which can only be sampled.
  [[nodiscard]] const std::vector<Json>& values() const { return values_; }
  // `fraction` is from 0 to below 1.
  [[nodiscard]] Json at(double fraction) const;
  // The reverse, for a range.
  [[nodiscard]] double fraction_of(double number) const;
  [[nodiscard]] bool has(const Json& value) const;
  // Whether it is a range, or numbers that rise or fall.
  [[nodiscard]] bool is_ordered() const;
  // "low" and "high": up to and from which a value counts as at an end of the axis. An end that the
  // setting cannot go past is left out, and so are both of just two values.
  [[nodiscard]] Json edges(const AnySetting& setting) const;

 private:
  void read_range(const Json& written, const AnySetting& matrix);
  [[nodiscard]] Json in_range(double fraction, int digits) const;

  std::string key_;
  bool whole_;
  std::vector<Json> values_;
  double from_ = 0;
  double to_ = 0;
  bool logarithmic_ = false;
};

// The value as the setting stores it, or a refusal in the name of `table`.
Json checked_value(const AnySetting& setting, const Json& value, const AnySetting& table);

}  // namespace trainyard::sweep
