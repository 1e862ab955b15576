#include "pipeline/train/loop.h"

#include <spdlog/spdlog.h>

#include <cmath>

namespace trainyard {
namespace {

std::int64_t last_step_of(const TrainSettings& train, std::int64_t first, std::int64_t total) {
  return first +
         std::llround(std::ceil(static_cast<double>(total - first) * train.pause_at.value_or(1)));
}

Progress with_warmup(Progress progress, const Schedule& schedule) {
  progress.warmup_steps = schedule.warmup_steps();
  return progress;
}

std::string describe_validation(const Json& metrics) {
  const auto value = [&](const char* name) { return metrics[name].get<double>(); };
  return fmt::format("validation loss {:.4f}, ", value("validation.loss")) +
         (metrics.contains("validation.reward_accuracy")
              ? fmt::format("reward accuracy {:.3f}", value("validation.reward_accuracy"))
              : fmt::format("{:.4f} bits per byte", value("validation.bits_per_byte")));
}

}  // namespace

TrainingLoop::TrainingLoop(const TrainingJob& job, Learner& learner, const Progress& start)
    : job_(job),
      learner_(learner),
      group_(learner.parallel->group()),
      submitted_(start.position()),
      schedule_(job.config, {job.train.count(), job.train.length()}, submitted_),
      last_step_(last_step_of(job.config.train, start.source_step, schedule_.total_steps())),
      tracker_(job, learner, with_warmup(start, schedule_), schedule_.total_steps()),
      checkpointer_(job, learner, schedule_.last_step_before_decay()) {}

Summary TrainingLoop::run() {
  const distributed::Scope computing = group_.during(distributed::Activity::kComputing);
  int stop_cause = 0;
  while (submitted_.step < last_step_ && stop_cause == 0 && !divergence_) {
    submit_next_step();
    // Validation and checkpoints need the weights of exactly this step.
    finish_steps(validates_at(submitted_.step) ? 0 : Stepper::kStepsAhead - 1);
    checkpointer_.check();
    const Vote agreed = vote();
    stop_cause = agreed.stop_cause;
    const bool is_due = stop_cause != 0 || agreed.time_to_save || saves_at(submitted_.step);
    if (is_due && !divergence_) finish_steps(0);
    if ((is_due || checkpointer_.is_new_best(validation_loss())) && !divergence_) save(is_due);
  }
  if (!divergence_ && tracker_.progress().step >= schedule_.total_steps())
    checkpointer_.save_model();
  checkpointer_.wait();
  group_.barrier();
  return conclude(stop_cause);
}

void TrainingLoop::submit_next_step() {
  const std::int64_t rows = schedule_.rows_after(submitted_);
  learner_.stepper.submit(job_.train.samples(*job_.config.run.seed, submitted_.samples, rows,
                                             group_.rank(), group_.size()),
                          schedule_.learning_rate(submitted_.step + 1));
  submitted_.step += 1;
  submitted_.samples += rows;
  validation_ = Json::object();
}

void TrainingLoop::finish_steps(std::size_t in_flight) {
  while (const std::optional<StepResult> result = learner_.stepper.finish_beyond(in_flight)) {
    tracker_.count(*result);
    const std::int64_t bad_steps = tracker_.progress().bad_steps_in_a_row;
    if (bad_steps >= *job_.config.train.divergence_steps) {
      divergence_ = fmt::format(
          "{} steps in a row were not finite, had no gradient, or were far worse than guessing",
          bad_steps);
    }
    log(*result);
    if (divergence_) return;
  }
}

void TrainingLoop::log(const StepResult& result) {
  const std::int64_t step = tracker_.progress().step;
  if (step % *job_.config.train.log_every != 0 && step != schedule_.total_steps() &&
      !validates_at(step) && result.state.skipped == 0 && !divergence_) {
    return;
  }
  Json line = tracker_.next_line(result);
  if (validates_at(step)) {
    validation_ = validate();
    line.update(validation_);
    spdlog::info("step {}: {}", step, describe_validation(line));
    tracker_.restart_clock();
  }
  if (job_.recorder != nullptr) job_.recorder->log(step, line);
}

void TrainingLoop::save(bool numbered) {
  tracker_.measure_resources();
  const bool is_sound = checkpointer_.save(
      {.progress = tracker_.progress(), .validation_loss = validation_loss()}, numbered);
  if (!is_sound && submitted_.step == schedule_.total_steps())
    divergence_ = "the final weights are not finite or far worse than guessing";
  tracker_.restart_clock();
  if (numbered) saved_at_ = Clock::now();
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

Json TrainingLoop::validate() const {
  return learner_.validate(job_.validation, *job_.config.train.validation_tokens);
}

// The last step's validation may have covered it all.
Json TrainingLoop::validate_in_full() const {
  const bool is_full =
      std::ssize(job_.validation.evenly_spaced(*job_.config.train.validation_tokens)) ==
      job_.validation.count();
  return is_full && !validation_.empty() ? validation_ : learner_.validate(job_.validation);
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

Summary TrainingLoop::conclude(int stop_cause) const {
  Summary summary{.status = Status::kInterrupted,
                  .step = tracker_.progress().step,
                  .metrics = tracker_.totals()};
  if (divergence_) {
    summary.status = Status::kDiverged;
    summary.reason = *divergence_;
  } else if (summary.step >= schedule_.total_steps()) {
    summary.status = Status::kFinished;
    summary.metrics.update(validate_in_full());
  } else if (stop_cause != 0) {
    summary.reason = StopRequest::name_of(stop_cause);
    if (*job_.config.checkpoint.keep == 0)
      summary.reason += ", with no checkpoint as checkpoint.keep is 0";
  } else {
    summary.reason = kPausedReason;
    // These scores stay out of metrics.jsonl, which is then that of an unbroken run.
    summary.metrics.update(validate());
  }
  return summary;
}

}  // namespace trainyard
