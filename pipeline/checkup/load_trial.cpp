#include "pipeline/checkup/load_trial.h"

#include <cmath>

#include "pipeline/checkup/burn_in.h"
#include "pipeline/hardware/gpu_monitor.h"
#include "pipeline/model_source/pretrained.h"
#include "pipeline/train/benchmark.h"

namespace trainyard::checkup {
namespace {

template <class Value>
Json if_known(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json sensor_report(const hardware::SensorTotals& totals, const hardware::Gpu& gpu) {
  const auto share = [&](double seconds) {
    return totals.least_clock_mhz ? Json(seconds / totals.seconds) : Json();
  };
  return {{"max_celsius", if_known(totals.most_celsius)},
          {"mean_watts", totals.most_watts ? Json(totals.joules / totals.seconds) : Json()},
          {"max_watts", if_known(totals.most_watts)},
          {"limit_watts", if_known(hardware::nvml::Card(gpu.pci_bus_id).power_limit_watts())},
          {"min_clock_mhz", if_known(totals.least_clock_mhz)},
          {"throttled",
           {{"power_limit", share(totals.seconds_at_power_limit)},
            {"heat", share(totals.seconds_too_hot)},
            {"power_supply", share(totals.seconds_short_of_power)}}}};
}

Json watched_burn_in(Learner& learner, const data::Batch& batch,
                     const distributed::Machine& machine, Seconds length) {
  const std::optional<hardware::Gpu>& gpu = machine.gpu();
  std::optional<hardware::GpuMonitor> monitor;
  if (gpu) monitor.emplace(gpu->pci_bus_id);
  BurnIn burn_in(learner, batch);
  const auto start = std::chrono::steady_clock::now();
  const auto spent = [&] { return Seconds(std::chrono::steady_clock::now() - start); };
  do {
    burn_in.take_step();
  } while (machine.group().all(spent() < length));

  Json own{{"name", machine.device_name()}, {"wrong_products", burn_in.wrong_gemms()}};
  if (gpu && monitor) own.update(sensor_report(monitor->totals(), *gpu));
  return {{"seconds", spent().count()},
          {"steps", burn_in.steps()},
          {"wrong_steps", burn_in.wrong_steps()},
          {"devices", machine.group().gather(own)}};
}

}  // namespace

Json try_load(const Config& config, const distributed::Machine& machine, Seconds burn_in) {
  constexpr int kWarmUpSteps = 3;
  constexpr int kTimedSteps = 6;
  distributed::Group& group = machine.group();
  const models::ModelSpec spec = spec_from_config(config);
  const models::Placement placement = machine.placement(machine.precision(config.train.precision));
  const MemoryPlanner planner(config, spec, placement, group.size(), machine.memory());
  const MemoryPlan plan = planner.first();
  const std::int64_t rows = plan.micro_batch_size;
  const auto learner = rows == *config.train.micro_batch_size
                           ? try_learner(config, spec, placement, group, planner, plan)
                           : nullptr;
  if (!learner) return {{"fits", false}};

  learner->model.store().initialize(*config.run.seed);
  const data::Batch batch = random_batch(spec, rows, *config.run.seed + group.rank());
  time_steps(learner->stepper, batch, kWarmUpSteps);
  const TimedSteps timed = time_steps(learner->stepper, batch, kTimedSteps);
  if (learner->stepper.plan().micro_batch_size != rows) return {{"fits", false}};
  const auto tokens = static_cast<double>(rows * spec.context * group.size());
  Json result{{"fits", true},
              {"peak_gib", group.max({peak_bytes(placement.device)})[0] / hardware::kGiB},
              {"tokens_per_s", std::llround(tokens / timed.seconds_each)},
              {"loss", timed.loss}};
  if (burn_in.count() > 0) result["burn_in"] = watched_burn_in(*learner, batch, machine, burn_in);
  return result;
}

}  // namespace trainyard::checkup
