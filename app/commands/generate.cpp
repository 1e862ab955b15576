#include <iostream>

#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/evaluate/generation.h"
#include "pipeline/stages/loaded_model.h"
#include "pipeline/stages/model_lookup.h"

namespace trainyard::app {

Outcome generate_command(const Arguments& arguments) {
  const Prompt& prompt = arguments.prompt;
  for (const std::string& text : {prompt.text, prompt.system.value_or("")}) {
    if (data::Utf8Stream().push(text, /*last=*/true).text != text)
      throw std::invalid_argument("the prompt is not valid UTF-8; check the terminal's encoding");
  }
  const Config config(command_line_sources(arguments));
  warn_of_unused_overrides(config, {"run.device", "run.threads", "run.max_gpu_memory",
                                    "run.deterministic", "evaluate.precision", "train.kernels"});
  HeldFolder folder = find_model(resolve_model(std::filesystem::current_path(), arguments.target));
  const hardware::Machine machine(config);
  const LoadedModel loaded(folder.path(), machine, config.evaluate.precision);
  folder.release();
  if (arguments.dry_run)
    return plan_outcome({{"model", folder.path()}, {"device", machine.device_name()}});

  const TextSink print = [&](const std::string& text) {
    if (!arguments.json) std::cout << text << std::flush;
  };
  if (!prompt.is_chat) print(prompt.text);
  const Generated generated =
      generate(*loaded.model, loaded.tokenizer, prompt, arguments.sampling, print);
  return {{{"prompt", prompt.text},
           {"text", generated.text},
           {"tokens", generated.tokens},
           {"stop", generated.ended ? "end_of_text" : "max_tokens"}},
          "\n"};
}

}  // namespace trainyard::app
