#pragma once

#include "pipeline/evaluate/scoring.h"

namespace trainyard {

struct PairScores {
  Score chosen;
  // Both by row: log p(chosen) - log p(rejected), and how far that lies above the reference's.
  std::vector<double> log_odds;
  std::vector<double> gains;
};

// As score_dataset does for other rows. Only the rows that it scores are listed, in their order.
PairScores score_pairs(const models::LanguageModel& model, const data::Dataset& pairs,
                       std::int64_t at_once, distributed::Group& group,
                       std::int64_t about_tokens = std::numeric_limits<std::int64_t>::max(),
                       const std::function<void(std::int64_t tokens)>& on_scored = {});

}  // namespace trainyard
