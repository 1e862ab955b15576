#include "pipeline/evaluate/scoring.h"
#include "pipeline/train/objective.h"

namespace trainyard {
namespace {

class NextToken final : public Objective {
 public:
  [[nodiscard]] std::int64_t terms_in(const data::Footprint& rows) const override {
    return rows.targets;
  }

  at::Tensor accumulate(const models::LanguageModel& model, const models::PackedBatch& batch,
                        const at::Tensor& scale, const models::Backward& backward) override {
    return model.accumulate_gradients(batch.inputs(), batch.targets(), scale, backward).sum();
  }

  [[nodiscard]] Json validate(const models::LanguageModel& model, distributed::Group& group,
                              const Validation& validation) const override {
    return score_dataset(model, validation.rows, validation.at_once, group, validation.about_tokens)
        .metrics("validation");
  }
};

}  // namespace

std::unique_ptr<Objective> next_token_objective() { return std::make_unique<NextToken>(); }

}  // namespace trainyard
