#pragma once

#include <optional>

#include "pipeline/report/gather.h"

namespace trainyard::report {

constexpr const char* kUseBitsPerByte =
    "counts by the token, so it cannot rank runs with different tokenizers; use "
    "validation.bits_per_byte";
bool depends_on_tokenizer(const std::string& metric);
bool higher_is_better(const std::string& metric);
// The value with its sign set for sorting; infinite if it is no finite number.
double lower_is_better(const std::string& metric, const Json& value);

// Finished runs that differ by their seed alone.
struct SeedGroup {
  std::size_t best = 0;   // an index into the runs
  std::size_t count = 0;  // of different seeds
  double mean = 0;
  std::optional<double> deviation;  // of the sample
};

// Finished runs come first, by their group's mean. The others follow by how far they got.
struct Ranking : Gathered {
  // An empty `chosen_metric` keeps the gathered one. Refuses one that cannot compare these runs.
  explicit Ranking(Gathered gathered, const std::string& chosen_metric = "");

  // From 1; empty for a run that has not finished with a score.
  [[nodiscard]] std::optional<std::size_t> rank_of(std::size_t run) const;
  [[nodiscard]] const RunResult* best() const { return rank_of(0) ? runs.data() : nullptr; }
  [[nodiscard]] bool has_seeds() const;

  std::vector<SeedGroup> groups;
  std::vector<std::string> keys;       // that tell the runs apart
  std::vector<std::string> differing;  // those, and what follows from them
  std::vector<std::string> metrics;
  std::vector<std::string> warnings;
};

// What the run has for this key: as the matrix has it if it is swept.
Json value_of(const RunResult& run, const std::string& key);

}  // namespace trainyard::report
