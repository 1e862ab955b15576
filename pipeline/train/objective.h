#pragma once

#include <memory>

#include "data/loader.h"
#include "models/layers/language_model.h"
#include "models/layers/packed_batch.h"
#include "pipeline/config/config.h"
#include "pipeline/distributed/group.h"

namespace trainyard {

// What training minimizes. It gives the head a weight for each target.
class Objective {
 public:
  struct Validation {
    const data::Dataset& rows;
    std::int64_t at_once;  // as for score_dataset
    std::int64_t about_tokens;
  };

  Objective() = default;
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;
  virtual ~Objective() = default;

  // How many terms these rows add to the loss, which is the mean of a step's terms.
  [[nodiscard]] virtual std::int64_t terms_in(const data::Footprint& rows) const = 0;
  // Copies to the device what it needs of the rows of the next micro-batch.
  virtual void take_rows(const data::Batch& /*batch*/, const std::vector<std::size_t>& /*rows*/) {}
  // Adds the gradient of scale x the sum of the terms, and returns that sum. It does not wait for
  // the device.
  virtual at::Tensor accumulate(const models::LanguageModel& model,
                                const models::PackedBatch& batch, const at::Tensor& scale,
                                const models::Backward& backward) = 0;

  // Further metrics, of which accumulate() adds each term's value to sums(). The caller clears it.
  [[nodiscard]] virtual std::vector<std::string> metric_names() const { return {}; }
  [[nodiscard]] virtual at::Tensor sums() const { return {}; }

  // The validation.* metrics. All ranks call it.
  [[nodiscard]] virtual Json validate(const models::LanguageModel& model, distributed::Group& group,
                                      const Validation& validation) const = 0;
};

// Cross-entropy, averaged over the targets.
std::unique_ptr<Objective> next_token_objective();
// Direct preference optimization, averaged over the pairs. A micro-batch has at most `most_pairs`.
std::unique_ptr<Objective> dpo_objective(double beta, std::int64_t most_pairs, at::Device device);

}  // namespace trainyard
