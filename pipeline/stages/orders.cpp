#include "pipeline/stages/orders.h"

#include <fmt/format.h>

#include "pipeline/checkup/all_reduce.h"
#include "pipeline/checkup/load_trial.h"
#include "pipeline/stages/loaded_model.h"
#include "pipeline/train/benchmark.h"
#include "pipeline/train/trainer.h"

namespace trainyard {
namespace {

void require_shared(const std::string& folder) {
  if (folder.empty() || std::filesystem::exists(folder)) return;
  throw std::invalid_argument(fmt::format(
      "cannot see {}; all hosts need the run folder and the caches on a shared file system, at "
      "the same path",
      folder));
}

}  // namespace

void give_order(distributed::Group& group, Order order, const Json& details) {
  group.broadcast({{"order", order}, {"details", details}});
}

int follow_orders(const Config& config, const hardware::Machine& machine) {
  for (;;) {
    const Json message = machine.group().broadcast({});
    const Json& details = message.at("details");
    switch (message.at("order").get<Order>()) {
      case Order::kTrain:
        require_shared(details.at("train"));
        require_shared(details.at("pretrained"));
        carry_out(details.get<TrainingOrder>(), config, machine);
        break;
      case Order::kScore:
        require_shared(details.at("model"));
        require_shared(details.at("validation"));
        LoadedModel(details["model"].get<std::string>(), machine, config.evaluate.precision)
            .score(details, config, machine.group());
        break;
      case Order::kBench:
        benchmark(config, machine, {.profile = details.get<bool>()});
        break;
      case Order::kTryLoad:
        checkup::try_load(config, machine, Seconds(details.get<double>()));
        break;
      case Order::kTryAllReduce:
        checkup::try_all_reduce(machine);
        break;
      case Order::kEnd:
        return details;
    }
  }
}

}  // namespace trainyard
