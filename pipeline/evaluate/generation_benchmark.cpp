#include "pipeline/evaluate/generation_benchmark.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/batch.h"
#include "models/layers/language_model.h"
#include "pipeline/generate/generator.h"
#include "pipeline/model_source/loaded_model.h"
#include "pipeline/model_source/pretrained.h"

namespace trainyard {
namespace {

std::shared_ptr<const models::LanguageModel> model_of(const Config& config,
                                                      const distributed::Machine& machine) {
  const Text& precision = config.evaluate.precision;
  if (config.model.pretrained.has_value())
    return LoadedModel(Pretrained(config).files(), machine, precision).model;
  const auto model = std::make_shared<models::LanguageModel>(
      spec_from_config(config), machine.placement(machine.precision(precision)),
      models::Purpose::kInference);
  model->store().initialize(*config.run.seed);
  return model;
}

}  // namespace

Json benchmark_generation(const Config& config, const distributed::Machine& machine,
                          const GenerationWorkload& workload, bool dry_run) {
  const std::int64_t length = workload.prompt_tokens + workload.new_tokens;
  if (const std::int64_t most = spec_from_config(config).positions(); length > most) {
    throw std::invalid_argument(fmt::format(
        "--prompt-tokens and --new-tokens add up to {}, but the model's context is {}; lower them",
        length, most));
  }
  Json result{{"device", machine.device_name()},
              {"precision", machine.precision(config.evaluate.precision)},
              {"sequences", workload.sequences},
              {"prompt_tokens", workload.prompt_tokens},
              {"new_tokens", workload.new_tokens}};
  if (dry_run) return result;

  const std::shared_ptr model = model_of(config, machine);
  const std::int64_t vocabulary = model->spec().vocabulary;
  Generator generator(*model, vocabulary,
                      bytes_beside_weights(model->spec(), machine, config.evaluate.precision));
  std::array<double, 4> rounds{};  // the first warms up
  std::uint64_t seed = 0;          // new prompts in each round, so that none finds a cached prefix
  for (double& seconds : rounds) {
    std::vector<Generator::Tokens> prompts(workload.sequences);
    for (Generator::Tokens& prompt : prompts)
      prompt = data::random_tokens(workload.prompt_tokens, vocabulary, seed++);
    result["batch_size"] = generator.slots_for(prompts, workload.new_tokens);
    const auto start = std::chrono::steady_clock::now();
    generator.run(prompts, {.max_tokens = workload.new_tokens, .temperature = 0},
                  [](std::size_t, data::Token) { return true; });
    seconds = Seconds(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(rounds.begin() + 1, rounds.end());
  result["seconds"] = rounds[2];
  result["tokens_per_s"] =
      static_cast<double>(workload.sequences * workload.new_tokens) / rounds[2];
  return result;
}

}  // namespace trainyard
