#include <ATen/ATen.h>

#include "pipeline/evaluate/preferences.h"
#include "pipeline/train/objective.h"

namespace trainyard {
namespace {

// [pairs, targets]: 1 for a target of the pair's chosen response, -1 for one of the rejected.
// Each pair is two segments, and padding follows them all.
at::Tensor sides_of(const models::PackedBatch& batch, std::int64_t pairs) {
  const models::Targets& targets = batch.targets();
  const at::Tensor& offsets = batch.inputs().segments.offsets;
  const at::Tensor places =
      targets.gather(at::arange(batch.inputs().tokens.numel(), offsets.options()));
  const at::Tensor segments =
      at::bucketize(places, offsets, /*out_int32=*/true, /*right=*/true) - 1;
  const at::Tensor within = segments - at::arange(0, 2 * pairs, 2, offsets.options()).unsqueeze(1);
  return (within.eq(0).to(at::kDouble) - within.eq(1).to(at::kDouble)) *
         targets.ids.ne(ops::kMasked);
}

// A pair's margin is beta x (the model's log-odds of chosen against rejected - the reference's),
// and its loss -log sigmoid(margin). All sums are in fp64, as log-probabilities nearly cancel.
class Dpo final : public Objective {
 public:
  Dpo(double beta, std::int64_t most_pairs, at::Device device)
      : beta_(beta),
        reference_(at::zeros({most_pairs}, at::dtype(at::kDouble).device(device))),
        sums_(at::zeros({2}, reference_.options())) {}

  [[nodiscard]] std::int64_t terms_in(const data::Footprint& rows) const override {
    return rows.rows;
  }

  void take_rows(const data::Batch& batch, const std::vector<std::size_t>& rows) override {
    const at::Tensor on_host =
        at::empty({std::ssize(rows)}, at::dtype(at::kDouble).pinned_memory(reference_.is_cuda()));
    std::ranges::transform(rows, on_host.data_ptr<double>(),
                           [&](std::size_t row) { return batch[row].reference_log_odds; });
    reference_.narrow(0, 0, on_host.numel()).copy_(on_host, /*non_blocking=*/true);
  }

  at::Tensor accumulate(const models::LanguageModel& model, const models::PackedBatch& batch,
                        const at::Tensor& scale, const models::Backward& backward) override {
    const at::Tensor reference =
        reference_.slice(0, 0, batch.inputs().segments.offsets.numel() / 2);
    const at::Tensor sides = sides_of(batch, reference.numel());
    at::Tensor margins;
    model.accumulate_gradients(
        batch.inputs(), batch.targets(), scale, backward, [&](const at::Tensor& losses) {
          margins = beta_ * (-(sides * losses).sum(1) - reference);
          return (sides * (beta_ * (-margins).sigmoid()).unsqueeze(1)).sum(0).to(at::kFloat);
        });
    const at::Tensor sums = (terms_of(margins) * sides.ne(0).any(1)).sum(1);
    sums_.add_(sums.slice(0, 1));
    return sums[0].to(at::kFloat);
  }

  [[nodiscard]] std::vector<std::string> metric_names() const override {
    return {"reward_accuracy", "reward_margin"};
  }
  [[nodiscard]] at::Tensor sums() const override { return sums_; }

  [[nodiscard]] Json validate(const models::LanguageModel& model, distributed::Group& group,
                              const Validation& validation) const override {
    const PairScores scores =
        score_pairs(model, validation.rows, validation.at_once, group, validation.about_tokens);
    const at::Tensor means = terms_of(beta_ * at::tensor(scores.gains)).mean(1);
    Json metrics = scores.chosen.metrics("validation");
    metrics["validation.loss"] = means[0].item<double>();
    std::int64_t row = 0;
    for (const std::string& name : metric_names())
      metrics["validation." + name] = means[++row].item<double>();
    return metrics;
  }

 private:
  // [3, pairs]: the loss, and the two metrics.
  static at::Tensor terms_of(const at::Tensor& margins) {
    return at::stack({at::softplus(-margins), margins.gt(0).to(at::kDouble), margins});
  }

  double beta_;
  at::Tensor reference_;  // of the micro-batch's pairs, at an address that a graph can hold
  at::Tensor sums_;
};

}  // namespace

std::unique_ptr<Objective> dpo_objective(double beta, std::int64_t most_pairs, at::Device device) {
  return std::make_unique<Dpo>(beta, most_pairs, device);
}

}  // namespace trainyard
