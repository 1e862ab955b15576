#pragma once

#include <map>

#include "pipeline/evaluate/tasks/task.h"

namespace trainyard::nightly {

// What each item of each task gave in one evaluation.
class ItemResults {
 public:
  ItemResults() = default;
  // From an evaluation's folder. A task whose file is missing or damaged is left out.
  static ItemResults read(const std::filesystem::path& folder);
  // With each column as one string, so that a baseline file stays short.
  static ItemResults unpack(const Json& packed);
  [[nodiscard]] Json pack() const;
  // Generated text is not packed, so a baseline takes it from its night's folder.
  void take_outputs_of(ItemResults other) { outputs_ = std::move(other.outputs_); }

  // Of the test that this is worse than `before` in the metric. Empty if the metric has no items
  // behind it, or too few for a test.
  [[nodiscard]] std::optional<double> p_of_being_worse(const ItemResults& before,
                                                       const std::string& metric) const;
  // The items that only one of the two got right, or whose score has changed. Null for a metric
  // such as a perplexity.
  [[nodiscard]] Json flips_since(const ItemResults& before, const std::string& metric,
                                 const tasks::Task& task) const;

 private:
  using Column = std::vector<double>;

  [[nodiscard]] const Column& column(const std::string& name) const;
  // Null if it is not known.
  [[nodiscard]] Json output(const std::string& task, std::size_t index) const;

  std::map<std::string, Column> columns_;                    // as in "arc.accuracy"
  std::map<std::string, std::vector<std::string>> outputs_;  // by task
};

}  // namespace trainyard::nightly
