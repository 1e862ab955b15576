#include "pipeline/train/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "data/sample_order.h"
#include "models/formats/model_folder.h"
#include "pipeline/model_source/loaded_model.h"
#include "pipeline/model_source/pretrained.h"
#include "pipeline/run/stop_request.h"
#include "pipeline/train/learner.h"
#include "pipeline/train/profile.h"

namespace trainyard {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kWarmUpRounds = 3;  // they bring a GPU to its sustained clock
constexpr int kTimedRounds = 5;
constexpr double kLongStepSeconds = 3;

double median_of_rounds(Stepper& stepper, const data::Batch& batch, int count, std::int64_t steps) {
  std::vector<double> rounds(count);
  for (double& seconds : rounds) seconds = time_steps(stepper, batch, steps).seconds_each;
  std::ranges::sort(rounds);
  return rounds[count / 2];
}

double median_seconds_per_step(Stepper& stepper, const data::Batch& batch,
                               distributed::Group& group) {
  // One long step is all the warm-up that it takes, and a round by itself.
  if (group.min(time_steps(stepper, batch, 1).seconds_each) > kLongStepSeconds)
    return median_of_rounds(stepper, batch, 3, 1);
  time_steps(stepper, batch, 2);
  const std::int64_t steps =  // about a second a round
      std::max<std::int64_t>(
          3, std::llround(group.min(1 / time_steps(stepper, batch, 3).seconds_each)));
  time_steps(stepper, batch, kWarmUpRounds * steps);
  return median_of_rounds(stepper, batch, kTimedRounds, steps);
}

// Graphs hide which call has started a kernel, so these steps go without.
Json profile_steps(Stepper& stepper, const data::Batch& batch, const distributed::Machine& machine,
                   const std::filesystem::path& trace) {
  constexpr int kSteps = 3;
  stepper.drop_graphs();
  if (machine.gpu()) hardware::release_gpu_cache();
  const auto take_steps = [&] { time_steps(stepper, batch, kSteps); };
  take_steps();
  if (machine.group().leads()) return profile(take_steps, kSteps, machine.gpu().has_value(), trace);
  take_steps();
  return {};
}

Json in_gib(std::optional<std::int64_t> bytes) {
  return bytes ? Json(static_cast<double>(*bytes) / hardware::kGiB) : Json();
}

}  // namespace

data::Batch random_batch(const models::ModelSpec& spec, std::int64_t rows, std::uint64_t seed) {
  std::uint64_t counter = data::mix(seed);
  const auto draw = [&] { return data::random_tokens(spec.context, spec.vocabulary, counter++); };
  data::Batch batch(rows);
  for (data::Row& row : batch) row = {draw(), draw(), {spec.context}};
  return batch;
}

TimedSteps time_steps(Stepper& stepper, const data::Batch& batch, std::int64_t steps) {
  constexpr double kLearningRate = 1e-4;  // safe for any shape without a warm-up
  const Clock::time_point start = Clock::now();
  double loss = 0;
  for (std::int64_t step = 1; step <= steps; ++step) {
    stepper.submit(batch, kLearningRate);
    while (const auto result =
               stepper.finish_beyond(step == steps ? 0 : Stepper::kStepsAhead - 1)) {
      loss = result->state.loss;
      if (!std::isfinite(loss)) throw std::runtime_error("the loss is not finite");
    }
  }
  return {Seconds(Clock::now() - start).count() / static_cast<double>(steps), loss};
}

Json benchmark(const Config& config, const distributed::Machine& machine,
               const BenchOptions& options) {
  const models::ModelSpec spec =
      machine.is_elsewhere() ? spec_without_download(config) : spec_from_config(config);
  const std::string precision = machine.precision(config.train.precision);
  const models::Placement placement = machine.placement(precision);

  const std::int64_t tokens = *config.train.batch_size * spec.context;
  Json result{{"device", machine.device_name()},
              {"precision", precision},
              {"kernels", machine.fused() ? "fused" : "reference"},
              {"tokens_per_step", tokens}};
  result.update(parameter_counts(spec));
  if (options.dry_run) {
    const MemoryPlanner planner(config, spec, placement, machine.processes(), machine.memory());
    planner.warn_about(planner.first(), config.train);
    result["memory"] = planner.forecast();
    return result;
  }

  distributed::Group& group = machine.group();
  const auto learner = fit_learner(config, spec, placement, machine.memory(), group);
  if (spec.lora) {
    models::read_weights(Pretrained(config).files(), learner->model, *config.run.seed);
  } else {
    learner->model.store().initialize(*config.run.seed);
  }
  const data::Batch batch = random_batch(spec, group.share_of(*config.train.batch_size).count,
                                         *config.run.seed + group.rank());
  time_steps(learner->stepper, batch, 1);
  result["first_step_s"] = time_spent().count();

  const double seconds = median_seconds_per_step(learner->stepper, batch, group);
  const double tokens_per_s = static_cast<double>(tokens) / seconds;
  const MemoryPlan& plan = learner->stepper.plan();
  result.update(plan.json());
  result.update({{"processes", group.size()},
                 {"sent_bytes_per_step",
                  std::llround(learner->parallel->bytes_sent(
                      (std::ssize(batch) + plan.micro_batch_size - 1) / plan.micro_batch_size))},
                 {"ms_per_step", seconds * 1e3},
                 {"tokens_per_s", std::llround(tokens_per_s)},
                 {"tflops", models::training_flops_per_token(spec) * tokens_per_s / 1e12},
                 {"peak_gib", machine.gpu() ? in_gib(hardware::peak_tensor_bytes()) : Json()},
                 {"process_gib", machine.gpu() ? in_gib(hardware::process_gpu_bytes()) : Json()}});
  if (machine.gpu() && group.size() > 1)
    result["peak_gib_by_rank"] = group.gather(result["peak_gib"]);
  if (options.profile) {
    result["profile"] = profile_steps(learner->stepper, batch, machine, options.trace);
    result["trace"] = options.trace.string();
  }
  return result;
}

}  // namespace trainyard
