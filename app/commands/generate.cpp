#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cmath>
#include <iostream>
#include <utility>

#include "app/commands.h"
#include "app/outcomes.h"
#include "app/overrides.h"
#include "app/shared_flags.h"
#include "pipeline/generate/generation.h"
#include "pipeline/model_source/base_lookup.h"
#include "pipeline/model_source/loaded_model.h"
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

struct GenerateFlags {
  std::string model;
  Prompt prompt;
  bool has_prompt = false;
  SamplingOptions sampling;
  Overrides overrides;

  void declare(CLI::App& parser) {
    declare_model(parser, model);
    parser
        .add_option("--prompt", prompt.text, "The text to continue; with --chat, by default stdin")
        ->each([this](const std::string&) { has_prompt = true; });
    CLI::Option* chat = parser.add_flag("--chat", prompt.is_chat,
                                        "Answer the prompt, through the model's chat template");
    parser.add_option("--system", prompt.system, "A system message before it")->needs(chat);
    parser.add_option("--max-tokens", sampling.max_tokens, "Stop after this many, or at EOS")
        ->check(within(0, 1e9, "a whole number from 0 to 1e9"))
        ->capture_default_str();
    parser.add_option("--temperature", sampling.temperature, "0 always takes the likeliest token")
        ->check(within(0, 1e9, "a number of at least 0"))
        ->capture_default_str();
    parser
        .add_option("--top-p", sampling.top_p,
                    "Draw among the likeliest tokens that hold this share")
        ->check(within(0, 1, "a number from 0 to 1"))
        ->capture_default_str();
    parser.add_option("--seed", sampling.seed, "The same seed gives the same text")
        ->check(within(0, 1e19, "a whole number of at least 0"))
        ->capture_default_str();
    declare_set_and_device(parser, overrides);
  }
};

Outcome execute_generate(const GenerateFlags& flags, const CommonFlags& common) {
  Prompt prompt = flags.prompt;
  if (prompt.is_chat && !flags.has_prompt && isatty(STDIN_FILENO) == 0) {
    prompt.text.assign(std::istreambuf_iterator<char>(std::cin), {});
    prompt.text.erase(prompt.text.find_last_not_of("\r\n") + 1);
  }
  if (prompt.is_chat && !flags.has_prompt && prompt.text.empty())
    spdlog::warn("the message is empty; give one with --prompt, or through a pipe");
  for (const std::string& text : {prompt.text, prompt.system.value_or("")}) {
    if (data::Utf8Stream().push(text, /*last=*/true).text != text)
      throw std::invalid_argument("the prompt is not valid UTF-8; check the terminal's encoding");
  }
  const Config config(command_line_sources(flags.overrides));
  warn_of_unused_overrides(config, {"run.device", "run.threads", "run.max_gpu_memory",
                                    "run.deterministic", "evaluate.precision", "train.kernels"});
  HeldFolder folder = find_model(resolve_model(std::filesystem::current_path(), flags.model));
  const distributed::Machine machine(config);
  const models::ModelFiles files = find_files(folder.path());
  if (common.dry_run) {
    const data::Tokenizer tokenizer = load_tokenizer(files);
    const double gib =
        forecast_generation(inspect_with_tokenizer(files, tokenizer).for_inference(), machine,
                            config.evaluate.precision,
                            std::ssize(tokenizer.encode(prompt.text)) + flags.sampling.max_tokens);
    return plan_outcome({{"model", folder.path()},
                         {"device", machine.device_name()},
                         {"memory", {{"generation_gib", gib}}}});
  }
  const LoadedModel loaded(files, machine, config.evaluate.precision);
  folder.release();

  // The prompt waits for the first text, so that a refused one leaves stdout empty.
  std::string unprinted = prompt.is_chat ? "" : prompt.text;
  const TextSink print = [&](const std::string& text) {
    if (!common.json) std::cout << std::exchange(unprinted, "") << text << std::flush;
  };
  const Generated generated =
      generate(*loaded.model, loaded.tokenizer, prompt, flags.sampling, print);
  return {{{"prompt", prompt.text},
           {"text", generated.text},
           {"tokens", generated.tokens},
           {"stop", generated.ended ? "end_of_text" : "max_tokens"}},
          "\n"};
}

}  // namespace

Command generate_command() {
  return make_command("generate", "Sample text from a model",
                      "runs/experiment --prompt 'Once upon a time'", execute_generate);
}

}  // namespace trainyard::app
