#include <iostream>

#include "app/outcomes.h"
#include "app/overrides.h"
#include "pipeline/evaluate/generation.h"
#include "pipeline/stages/loaded_model.h"
#include "pipeline/stages/model_lookup.h"

namespace trainyard::app {

Outcome generate_command(const Arguments& arguments) {
  if (data::Utf8Stream().push(arguments.prompt, /*last=*/true).text != arguments.prompt) {
    throw std::invalid_argument("--prompt: is not valid UTF-8; check the terminal's encoding");
  }
  const Config config(command_line_sources(arguments));
  warn_of_unused_overrides(config, {"run.device", "run.threads", "run.max_gpu_memory",
                                    "run.deterministic", "evaluate.precision", "train.kernels"});
  HeldFolder folder = find_model(resolve_path(std::filesystem::current_path(), arguments.target));
  const hardware::Machine machine(config);
  const LoadedModel loaded(folder.path(), machine, config.evaluate.precision);
  folder.release();
  if (arguments.dry_run)
    return plan_outcome({{"model", folder.path()}, {"device", machine.device_name()}});

  const TextSink print = [&](const std::string& text) {
    if (!arguments.json) std::cout << text << std::flush;
  };
  print(arguments.prompt);
  const Generated generated =
      generate(*loaded.model, loaded.tokenizer, arguments.prompt, arguments.sampling, print);
  return {{{"prompt", arguments.prompt},
           {"text", generated.text},
           {"tokens", generated.tokens},
           {"stop", generated.ended ? "end_of_text" : "max_tokens"}},
          "\n"};
}

}  // namespace trainyard::app
