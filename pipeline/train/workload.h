#pragma once

#include <optional>
#include <set>

#include "data/batch.h"

namespace trainyard {

// What one process has to do in a step, and the micro-batches that it can be cut into.
class Workload {
 public:
  struct Step {
    std::int64_t batch_size = 0;  // over all processes
    int processes = 1;
    std::int64_t context = 0;
    std::optional<std::int64_t> most_rows;  // train.micro_batch_size
  };

  Workload(const Step& step, const data::RowSurvey& survey);

  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] bool holds_pairs() const { return holds_pairs_; }
  // False if each row is one segment that fills the context.
  [[nodiscard]] bool is_ragged() const { return !shares_.empty(); }

  // In rows: those that split the step evenly, up to so many tokens, and the user's.
  [[nodiscard]] std::set<std::int64_t> micro_batch_sizes(std::int64_t useful_tokens) const;
  // The room of a micro-batch of that size. Ragged rows are packed by their tokens, so it takes
  // more short ones or fewer long ones, and always the longest.
  [[nodiscard]] data::Footprint capacity(std::int64_t size) const;
  // The few footprints that CUDA graphs pad such micro-batches to. Each holds the one before it,
  // and the last is the capacity.
  [[nodiscard]] std::vector<data::Footprint> graph_footprints(std::int64_t size) const;

 private:
  Step step_;
  std::int64_t rows_;
  bool holds_pairs_;
  data::Footprint largest_row_;
  data::Footprint largest_share_;
  std::vector<std::vector<data::Footprint>> shares_;  // one process's rows in some steps
};

}  // namespace trainyard
