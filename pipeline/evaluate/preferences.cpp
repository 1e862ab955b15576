#include "pipeline/evaluate/preferences.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <numeric>

namespace trainyard {

PairScores score_pairs(const models::LanguageModel& model, const data::Dataset& pairs,
                       std::int64_t at_once, distributed::Group& group, std::int64_t about_tokens,
                       const std::function<void(std::int64_t)>& on_scored) {
  std::vector<std::int64_t> rows = pairs.evenly_spaced(about_tokens);
  std::vector<double> log_odds(pairs.count());
  std::vector<double> gains(pairs.count());
  Score chosen;
  const auto score = [&](const data::Batch& batch, std::span<const std::int64_t> indexes) {
    const at::Tensor losses = token_losses(model, batch).to(at::kCPU, at::kDouble);
    const double* next = losses.const_data_ptr<double>();
    for (std::size_t index = 0; index < batch.size(); ++index) {
      const data::Row& pair = batch[index];
      const double* middle =
          next + std::count_if(pair.targets.begin(), pair.targets.begin() + pair.segments[0],
                               [](data::Token id) { return id != data::kNoTarget; });
      const double* end = next + pair.footprint().targets;
      const double nats = std::reduce(next, middle);
      chosen.nats += nats;
      chosen.tokens += middle - next;
      log_odds[indexes[index]] = std::reduce(middle, end) - nats;
      gains[indexes[index]] = log_odds[indexes[index]] - pair.reference_log_odds;
      next = end;
    }
    if (on_scored) on_scored(data::footprint_of(batch).targets);
  };
  score_own_batches(pairs, rows, at_once, group, score);
  model.join();

  std::ranges::sort(rows);
  const auto gathered = [&](const std::vector<double>& own) {
    std::vector<double> listed(rows.size());
    std::ranges::transform(rows, listed.begin(), [&](std::int64_t row) { return own[row]; });
    return group.sum(listed);
  };
  return {chosen.summed_over(group, pairs), gathered(log_odds), gathered(gains)};
}

}  // namespace trainyard
