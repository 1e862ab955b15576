#include "app/worker.h"

#include <fmt/format.h>

#include "pipeline/checkup/all_reduce.h"
#include "pipeline/checkup/load_trial.h"
#include "pipeline/distributed/rpc.h"
#include "pipeline/evaluate/model_scores.h"
#include "pipeline/train/benchmark.h"
#include "pipeline/train/trainer.h"

namespace trainyard::app {
namespace {

using distributed::require_shared;

void require_shared(const models::ModelFiles& files) {
  require_shared(files.base.string());
  for (const std::filesystem::path& adapter : files.adapters) require_shared(adapter.string());
}

}  // namespace

int serve_calls(const Config& config, const distributed::Machine& machine) {
  using enum distributed::Procedure;
  for (;;) {
    const auto [procedure, arguments] = distributed::receive_call(machine.group());
    switch (procedure) {
      case kTrain:
        require_shared(arguments.at("train").get<std::string>());
        require_shared(arguments.at("start").get<models::ModelFiles>());
        execute(arguments.get<TrainingRequest>(), config, machine);
        break;
      case kScore: {
        require_shared(arguments.at("model").get<models::ModelFiles>());
        require_shared(arguments.at("validation").get<std::string>());
        const LoadedModel loaded(arguments["model"].get<models::ModelFiles>(), machine,
                                 config.evaluate.precision);
        score_model(loaded, arguments, config, machine.group());
        loaded.join();  // rank 0 draws the sample
        break;
      }
      case kBench:
        benchmark(config, machine, {.profile = arguments.get<bool>()});
        break;
      case kTryLoad:
        checkup::try_load(config, machine, Seconds(arguments.get<double>()));
        break;
      case kTryAllReduce:
        checkup::try_all_reduce(machine);
        break;
      case kEnd:
        return arguments;
    }
  }
}

}  // namespace trainyard::app
