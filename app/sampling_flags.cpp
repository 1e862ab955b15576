#include "app/sampling_flags.h"

#include <fmt/format.h>

#include <cmath>

#include "app/outcomes.h"
#include "app/shared_flags.h"
#include "pipeline/model_source/base_lookup.h"
#include "pipeline/model_source/model_lookup.h"
#include "pipeline/model_source/pretrained.h"

namespace trainyard::app {
namespace {

CLI::Validator within(double least, double most, const std::string& expected) {
  return {[=](const std::string& text) {
            double value = NAN;
            const bool valid =
                CLI::detail::lexical_cast(text, value) && value >= least && value <= most;
            return valid ? std::string() : fmt::format("must be {}, but is {}", expected, text);
          },
          ""};
}

}  // namespace

void SamplingFlags::declare(CLI::App& parser) {
  SamplingOptions& sampling = text.sampling;
  declare_model(parser, model);
  parser.add_option("--max-tokens", sampling.max_tokens, "Stop after this many, or at EOS")
      ->check(within(0, 1e9, "a whole number from 0 to 1e9"))
      ->capture_default_str();
  parser.add_option("--stop", text.stop, "End before this text; may be repeated")
      ->check([](const std::string& stop) { return stop.empty() ? "is empty" : ""; })
      ->allow_extra_args(false);
  parser.add_option("--temperature", sampling.temperature, "0 always takes the likeliest token")
      ->check(within(0, 1e9, "a number of at least 0"))
      ->capture_default_str();
  parser
      .add_option("--top-k", sampling.top_k, "Draw among so many likeliest tokens; 0 is no limit")
      ->check(within(0, 1e9, "a whole number from 0 to 1e9"))
      ->capture_default_str();
  parser
      .add_option("--top-p", sampling.top_p, "Draw among the likeliest tokens that hold this share")
      ->check(within(0, 1, "a number from 0 to 1"))
      ->capture_default_str();
  parser.add_option("--seed", sampling.seed, "The same seed gives the same text")
      ->check(within(0, 1e19, "a whole number of at least 0"))
      ->capture_default_str();
  declare_set_and_device(parser, overrides);
}

Outcome with_model(const SamplingFlags& flags, const CommonFlags& common, std::string_view prompt,
                   const std::function<Outcome(const LoadedModel&)>& use) {
  for (const std::string& stop : flags.text.stop) require_utf8(stop);
  const Config config(command_line_sources(flags.overrides));
  warn_of_unused_overrides(config,
                           {"run.device", "run.threads", "run.max_gpu_memory", "run.deterministic",
                            "evaluate.precision", "train.kernels", "train.cuda_graphs"});
  HeldFolder folder = find_model(resolve_model(std::filesystem::current_path(), flags.model));
  const distributed::Machine machine(config);
  const models::ModelFiles files = find_files(folder.path());
  if (common.dry_run) {
    const data::Tokenizer tokenizer = load_tokenizer(files);
    const double gib =
        forecast_generation(inspect_with_tokenizer(files, tokenizer).for_inference(), machine,
                            config.evaluate.precision,
                            std::ssize(tokenizer.encode(prompt)) + flags.text.sampling.max_tokens);
    return plan_outcome({{"model", folder.path()},
                         {"device", machine.device_name()},
                         {"memory", {{"generation_gib", gib}}}});
  }
  const LoadedModel loaded(files, machine, config.evaluate.precision);
  folder.release();
  return use(loaded);
}

}  // namespace trainyard::app
