#include "pipeline/train/loop.h"

#include <spdlog/spdlog.h>

#include <cmath>

namespace trainyard {
namespace {

constexpr std::int64_t kSetUpSteps = 3;
constexpr double kJoulesPerKwh = 3.6e6;

std::int64_t last_step_of(const TrainSettings& train, std::int64_t first, std::int64_t total) {
  return first +
         std::llround(std::ceil(static_cast<double>(total - first) * train.pause_at.value_or(1)));
}

double tokens_per_second(const Progress& progress) {
  return progress.steady_tokens > 0
             ? static_cast<double>(progress.steady_tokens) / progress.steady_seconds
             : static_cast<double>(progress.tokens) / progress.seconds;
}

}  // namespace

TrainingLoop::TrainingLoop(const TrainingJob& job, Learner& learner, Progress progress)
    : job_(job),
      learner_(learner),
      group_(learner.parallel.group()),
      progress_(progress),
      submitted_(progress.position()),
      schedule_(job.config, {job.train.count(), job.train.length()}, submitted_),
      last_step_(last_step_of(job.config.train, progress.source_step, schedule_.total_steps())),
      bar_("train", static_cast<double>(progress.step),
           static_cast<double>(schedule_.total_steps())),
      first_step_(progress.step),
      at_last_line_(progress),
      earlier_joules_(progress.joules),
      best_loss_(group_.min(job.recorder == nullptr ? INFINITY : job.recorder->best_loss())),
      writer_(learner, /*prepare=*/*job.config.checkpoint.keep > 0 ||
                           job.config.checkpoint.best.has_value()) {
  progress_.warmup_steps = schedule_.warmup_steps();
}

Summary TrainingLoop::run() {
  const distributed::Scope computing = group_.during(distributed::Activity::kComputing);
  int stop_cause = 0;
  while (submitted_.step < last_step_ && stop_cause == 0 && !divergence_) {
    submit_next_step();
    // Validation and checkpoints need the weights of exactly this step.
    record_beyond(validates_at(submitted_.step) ? 0 : Stepper::kStepsAhead - 1);
    writer_.check();
    const Vote agreed = vote();
    stop_cause = agreed.stop_cause;
    const bool on_shelf = stop_cause != 0 || agreed.time_to_save || saves_at(submitted_.step);
    if (on_shelf && !divergence_) record_beyond(0);
    if ((on_shelf || is_new_best()) && !divergence_) save(on_shelf);
  }
  writer_.wait();
  group_.barrier();
  if (divergence_) return summary(Status::kDiverged, *divergence_);
  if (progress_.step >= schedule_.total_steps()) return summary(Status::kFinished);
  if (stop_cause == 0) return pause();
  const char* caveat =
      *job_.config.checkpoint.keep > 0 ? "" : ", with no checkpoint as checkpoint.keep is 0";
  return summary(Status::kInterrupted, StopRequest::name_of(stop_cause) + caveat);
}

void TrainingLoop::submit_next_step() {
  const std::int64_t rows = schedule_.rows_after(submitted_);
  const distributed::Share own = group_.share_of(rows);
  learner_.stepper.submit(
      job_.train.samples(*job_.config.run.seed, submitted_.samples + own.first, own.count),
      schedule_.learning_rate(submitted_.step + 1));
  submitted_.step += 1;
  submitted_.samples += rows;
}

// Signals and clocks differ between ranks.
TrainingLoop::Vote TrainingLoop::vote() const {
  const Interval every = *job_.config.checkpoint.every;
  const auto* time = std::get_if<Seconds>(&every);
  const bool is_time = time != nullptr && Clock::now() - saved_at_ >= *time;
  const std::vector<double> most =
      group_.max({static_cast<double>(job_.stop.cause()), is_time ? 1.0 : 0.0});
  return {static_cast<int>(most[0]), most[1] > 0};
}

void TrainingLoop::record_beyond(std::size_t in_flight) {
  while (const std::optional<StepResult> result = learner_.stepper.finish_beyond(in_flight)) {
    count(*result);
    if (progress_.bad_steps_in_a_row >= *job_.config.train.divergence_steps) {
      divergence_ = fmt::format(
          "{} steps in a row were not finite, had no gradient, or were far worse than guessing",
          progress_.bad_steps_in_a_row);
    }
    log(*result);
    if (divergence_) return;
  }
}

void TrainingLoop::count(const StepResult& result) {
  const Clock::time_point now = Clock::now();
  const double seconds = Seconds(now - std::exchange(busy_since_, now)).count();
  const bool skipped = result.state.skipped != 0;
  progress_.step += 1;
  progress_.samples += result.rows;
  progress_.tokens += result.targets;
  progress_.seconds += seconds;
  if (progress_.step > first_step_ + kSetUpSteps) {
    progress_.steady_tokens += result.targets;
    progress_.steady_seconds += seconds;
  }
  if (std::isfinite(result.state.loss)) progress_.loss = result.state.loss;
  progress_.skipped_steps += skipped ? 1 : 0;
  // Activations that overflow in a norm leave a model that guesses evenly and learns nothing.
  const bool is_dead = result.state.gradient_norm == 0 && result.state.loss > 1;
  const bool is_bad = skipped || is_dead || !is_plausible(result.state.loss);
  progress_.bad_steps_in_a_row = is_bad ? progress_.bad_steps_in_a_row + 1 : 0;
  validation_loss_ = nullptr;
}

void TrainingLoop::log(const StepResult& result) {
  const std::int64_t step = progress_.step;
  const ops::StepState& state = result.state;
  const bool scales_loss = learner_.model.table().placement().precision == at::kHalf;
  if (state.skipped != 0) {
    spdlog::warn("step {} skipped: its {} is not finite{}", step,
                 std::isfinite(state.loss) ? "gradient" : "loss",
                 scales_loss ? fmt::format("; the loss scale is now {}", state.loss_scale) : "");
  }
  bar_.update(static_cast<double>(step),
              fmt::format("step {}/{}  loss {:.3f}  {} tokens/s", step, schedule_.total_steps(),
                          state.loss, short_count(tokens_per_second(progress_))));
  if (step % *job_.config.train.log_every != 0 && step != schedule_.total_steps() &&
      !validates_at(step) && state.skipped == 0 && !divergence_) {
    return;
  }

  Json line{{"train.loss", state.loss},
            {"train.lr", result.learning_rate},
            {"train.grad_norm", state.gradient_norm},
            {"train.tokens", progress_.tokens},
            {"train.seconds", progress_.seconds},
            {"train.tokens_per_s", static_cast<double>(progress_.tokens - at_last_line_.tokens) /
                                       (progress_.seconds - at_last_line_.seconds)}};
  if (const EnergyMeter::Reading now = count_energy(); now.joules > 0) {
    const EnergyMeter::Reading before = std::exchange(energy_at_last_line_, now);
    line["train.power_watts"] = (now.joules - before.joules) / (now.seconds - before.seconds);
    line["train.energy_kwh"] = progress_.joules / kJoulesPerKwh;
  }
  if (scales_loss) line["train.loss_scale"] = state.loss_scale;
  if (state.skipped != 0) line["train.skipped_steps"] = progress_.skipped_steps;
  if (validates_at(step)) line.update(validate());
  if (job_.recorder != nullptr) job_.recorder->log(step, line);
  at_last_line_ = progress_;
}

EnergyMeter::Reading TrainingLoop::count_energy() {
  const EnergyMeter::Reading reading = job_.energy.read();
  progress_.joules = earlier_joules_ + reading.joules;
  return reading;
}

Score TrainingLoop::score() const {
  return score_rows(learner_.model, job_.validation, learner_.scoring_rows(), group_,
                    *job_.config.train.validation_tokens);
}

// The scores stay out of metrics.jsonl, which is then that of an unbroken run.
Summary TrainingLoop::pause() const {
  Summary paused = summary(Status::kInterrupted, kPausedReason);
  paused.metrics.update(score().metrics("validation"));
  return paused;
}

Json TrainingLoop::validate() {
  const Score score = this->score();
  spdlog::info("step {}: validation loss {:.4f}, {:.4f} bits per byte", progress_.step,
               score.loss(), score.bits_per_byte());
  validation_loss_ = score.loss();
  busy_since_ = Clock::now();
  return score.metrics("validation");
}

// The three metrics that checkpoint.best takes rise and fall together.
bool TrainingLoop::is_new_best() const {
  return job_.config.checkpoint.best.has_value() && progress_.step == submitted_.step &&
         validation_loss_.is_number() && validation_loss_.get<double>() < best_loss_;
}

// A step's loss comes from before its update, so the weights need a trial of their own. Their
// size counts too: huge ones overflow the norms, and then give the loss of blind guessing.
bool TrainingLoop::weights_are_sound() const {
  constexpr double kLargestInFp16 = 65504;
  const auto [least, most] = learner_.model.table().working().aminmax();
  // A response of a few tokens may be unlikely even for sound weights.
  constexpr std::int64_t kExamplesToTry = 8;
  double nats = 0;
  std::int64_t targets = 0;
  for (std::int64_t row = 0; row < (job_.config.tunes_on_examples() ? kExamplesToTry : 1); ++row) {
    const data::Batch trial = job_.train.samples(*job_.config.run.seed, progress_.samples + row, 1);
    nats += summed_loss(learner_.model, trial);
    targets += trial.target_count();
  }
  return group_.all(most.maximum(-least).item<double>() <= kLargestInFp16 &&
                    is_plausible(nats / static_cast<double>(targets)));
}

void TrainingLoop::save(bool on_shelf) {
  const Clock::time_point start = Clock::now();
  progress_.peak_gib = std::max(
      progress_.peak_gib, peak_bytes(learner_.model.table().placement().device) / hardware::kGiB);
  count_energy();
  const Destinations destinations{.best = is_new_best(),
                                  .shelf = on_shelf && *job_.config.checkpoint.keep > 0,
                                  .pinned_step = schedule_.last_step_before_decay()};
  if (!weights_are_sound()) {
    spdlog::log(progress_.bad_steps_in_a_row == 0 ? spdlog::level::warn : spdlog::level::debug,
                "step {}: not saved, since the weights have blown up", progress_.step);
    if (progress_.step == schedule_.total_steps()) {
      divergence_ = "the final weights are not finite or far worse than guessing";
    }
  } else if (destinations.best || destinations.shelf) {
    const CheckpointRecord record{.progress = progress_, .validation_loss = validation_loss_};
    writer_.start([this, record, destinations](const TrainingState& state) {
      job_.recorder->save(learner_.model, state, record, destinations);
    });
    if (destinations.best) best_loss_ = validation_loss_;
    spdlog::debug("step {}: the checkpoint held training up for {:.3f} s", progress_.step,
                  Seconds(Clock::now() - start).count());
  }
  busy_since_ = Clock::now();
  if (on_shelf) saved_at_ = busy_since_;
}

bool TrainingLoop::validates_at(std::int64_t step) const {
  const std::int64_t every = *job_.config.train.validate_every;
  return every > 0 && (step % every == 0 || step == schedule_.total_steps());
}

bool TrainingLoop::saves_at(std::int64_t step) const {
  if (step == last_step_ || step == schedule_.last_step_before_decay()) return true;
  const Interval every = *job_.config.checkpoint.every;
  const auto* steps = std::get_if<std::int64_t>(&every);
  return steps != nullptr && step % *steps == 0;
}

bool TrainingLoop::is_plausible(double loss) const {
  return loss <= 2 * std::log(static_cast<double>(learner_.model.spec().vocabulary));  // not NaN
}

Summary TrainingLoop::summary(Status status, std::string reason) const {
  Summary summary{.status = status,
                  .step = progress_.step,
                  .reason = std::move(reason),
                  .metrics = {{"train.loss", progress_.loss},
                              {"train.tokens", progress_.tokens},
                              {"train.seconds", progress_.seconds},
                              {"train.tokens_per_s", tokens_per_second(progress_)},
                              {"train.peak_gib", progress_.peak_gib},
                              {"train.skipped_steps", progress_.skipped_steps}}};
  if (progress_.joules > 0) summary.metrics["train.energy_kwh"] = progress_.joules / kJoulesPerKwh;
  if (job_.config.tunes_on_examples()) {
    summary.metrics.update({{"train.truncated_examples", job_.train.examples_cut_short()},
                            {"train.skipped_examples", job_.train.examples_left_out()}});
  }
  return summary;
}

}  // namespace trainyard
