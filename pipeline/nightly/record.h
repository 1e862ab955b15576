#pragma once

#include <map>

#include "pipeline/config/setting.h"

// docs/formats.md describes these as they are stored.
namespace trainyard::nightly {

// One rule of one gate, or that the model could be evaluated at all.
struct Check {
  std::string metric;
  std::string rule;  // evaluated, min, max or max_regression
  Json limit;
  bool passed = false;
  std::string message;
  Json p;  // of the paired test, if one was needed

  // It is past its limit, and passes only since that may be noise.
  [[nodiscard]] bool is_warning() const { return passed && p.is_number(); }
};

// One model on one night.
struct Record {
  static std::optional<Record> parse(const Json& fields);
  [[nodiscard]] Json json() const;

  [[nodiscard]] bool passed() const;
  // Empty if the metric is missing or not finite.
  [[nodiscard]] std::optional<double> value_of(const std::string& metric) const;
  // Why the two values of this metric cannot be compared; empty if they can.
  [[nodiscard]] std::string differs_from(const Record& other, const std::string& metric) const;

  std::string night;
  std::string time;  // the same in all records of one firing
  std::string model;
  std::string source;
  std::int64_t step = 0;
  std::string weights;                      // fingerprints: of the model,
  std::string tokenizer;                    // of its tokenizer,
  std::map<std::string, std::string> data;  // and of what was scored, by "validation" or a task
  std::string scores;                       // the name of the evaluation's folder
  std::string error;
  Json metrics = Json::object();

  std::string acceptance;                  // which --accept its baseline goes back to
  bool accepted = false;                   // whether it is that one
  std::map<std::string, double> baseline;  // by metric
  std::vector<Check> checks;
};

// "arc.accuracy" has the group "arc" and the measure "accuracy".
std::string group_of(const std::string& metric);
std::string measure_of(const std::string& metric);
// As opposed to a count or an error bar.
bool is_score(const std::string& metric);

}  // namespace trainyard::nightly
