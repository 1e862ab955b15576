#include "pipeline/train/divergence.h"

#include <cmath>

#include "pipeline/evaluate/scoring.h"

namespace trainyard {
namespace {

bool is_plausible(double loss, std::int64_t vocabulary) {
  return loss <= 2 * std::log(static_cast<double>(vocabulary));  // not NaN
}

}  // namespace

bool is_bad_step(const ops::StepState& state, std::int64_t vocabulary) {
  // Activations that overflow in a norm leave a model that guesses evenly and learns nothing.
  const bool is_dead = state.gradient_norm == 0 && state.loss > 1;
  return state.skipped != 0 || is_dead || !is_plausible(state.loss, vocabulary);
}

// A step's loss comes from before its update, so the weights need a trial of their own. Their
// size counts too: huge ones overflow the norms, and then give the loss of blind guessing.
bool weights_are_sound(const TrainingJob& job, const Learner& learner, std::int64_t samples) {
  constexpr double kLargestInFp16 = 65504;
  const auto [least, most] = learner.model.store().working().aminmax();
  // A response of a few tokens may be unlikely even for sound weights.
  const std::int64_t rows = job.train.holds_examples() ? 8 : 1;
  double nats = 0;
  std::int64_t targets = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    data::Batch trial = job.train.samples(*job.config.run.seed, samples + row, 1);
    if (job.train.holds_pairs()) trial[0].keep_first_segment();  // the rejected one may be unlikely
    nats += summed_loss(learner.model, trial);
    targets += data::footprint_of(trial).targets;
  }
  return learner.parallel->group().all(
      most.maximum(-least).item<double>() <= kLargestInFp16 &&
      is_plausible(nats / static_cast<double>(targets), learner.model.spec().vocabulary));
}

}  // namespace trainyard
