#include "pipeline/stages/orders.h"

#include <fmt/format.h>

#include "pipeline/stages/loaded_model.h"
#include "pipeline/train/benchmark.h"
#include "pipeline/train/trainer.h"

namespace trainyard {
namespace {

void require_shared(const Json& folder) {
  if (std::filesystem::exists(folder.get<std::string>())) return;
  throw std::invalid_argument(fmt::format(
      "cannot see {}; all hosts need the run folder and the cache on a shared file system, at "
      "the same path",
      folder.get<std::string>()));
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
        carry_out(details.get<TrainingOrder>(), config, machine);
        break;
      case Order::kScore:
        require_shared(details.at("model"));
        require_shared(details.at("tokens"));
        LoadedModel(details["model"].get<std::string>(), machine, config.evaluate.precision)
            .score(data::TokenStream(details["tokens"].get<std::string>()), machine.group());
        break;
      case Order::kBench:
        benchmark(config, machine, /*dry_run=*/false);
        break;
      case Order::kEnd:
        return details;
    }
  }
}

}  // namespace trainyard
