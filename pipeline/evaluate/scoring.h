#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "data/loader.h"
#include "models/layers/language_model.h"
#include "pipeline/distributed/group.h"

namespace trainyard {

struct Score {
  double nats = 0;
  std::int64_t tokens = 0;
  double bytes = 0;  // of their text; for a part of a stream, by its mean bytes a token

  [[nodiscard]] double loss() const;
  [[nodiscard]] double bits_per_byte() const;
  // Over the ranks, with the bytes that so many targets of these rows have.
  [[nodiscard]] Score summed_over(distributed::Group& group, const data::Dataset& rows) const;
  // "<name>.loss" and so on.
  [[nodiscard]] nlohmann::json metrics(const std::string& name) const;
};

// Each target's loss, in order.
at::Tensor token_losses(const models::LanguageModel& model, const data::Batch& batch);
double summed_loss(const models::LanguageModel& model, const data::Batch& batch);

// Refuses examples of which none has a target inside the context.
data::Dataset dataset_with_targets(const data::TokenStream& stream, std::int64_t context,
                                   bool masks_documents);

// Passes on this rank's share of the chosen rows, about `at_once` tokens at a time, with their
// indexes. If memory runs out in `score`, it gets them again in smaller batches.
using BatchScorer = std::function<void(const data::Batch&, std::span<const std::int64_t>)>;
void score_own_batches(const data::Dataset& rows, std::span<const std::int64_t> chosen,
                       std::int64_t at_once, distributed::Group& group, const BatchScorer& score);

// Scores each target once, `at_once` tokens at a time. If there are more than `about_tokens`, only
// evenly spaced rows that cover so many. The ranks share the work.
Score score_dataset(const models::LanguageModel& model, const data::Dataset& rows,
                    std::int64_t at_once, distributed::Group& group,
                    std::int64_t about_tokens = std::numeric_limits<std::int64_t>::max());

}  // namespace trainyard
