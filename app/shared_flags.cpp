#include "app/shared_flags.h"

#include <algorithm>

namespace trainyard::app {
namespace {

void declare_short_form(CLI::App& parser, Overrides& overrides, const ShortForm& form) {
  const auto store = [&overrides, &form](const std::string& value) {
    overrides.short_forms[form.flag] = value;
  };
  parser.add_option_function<std::string>(form.flag, store, form.help)
      ->type_name(form.value_name)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
      ->group("Short forms of --set");
}

void declare_set(CLI::App& parser, Overrides& overrides) {
  parser
      .add_option("--set", overrides.sets, "Override a config key; `trainyard settings` lists them")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

}  // namespace

void declare_config(CLI::App& parser, ConfigFlags& config) {
  parser.add_option("CONFIG", config.path, "A TOML file, or a run folder")
      ->required()
      ->check([](const std::string& name) { return name.empty() ? "is empty" : ""; });
  declare_set(parser, config.overrides);
  for (const ShortForm& form : short_forms()) declare_short_form(parser, config.overrides, form);
}

void declare_set_and_device(CLI::App& parser, Overrides& overrides) {
  declare_set(parser, overrides);
  declare_short_form(parser, overrides,
                     *std::ranges::find(short_forms(), "--device", &ShortForm::flag));
}

void declare_model(CLI::App& parser, std::string& model) {
  parser
      .add_option("MODEL", model,
                  "A run, a sweep, a checkpoint, a Hugging Face or PEFT folder, or a hub name")
      ->required();
}

void TrainingFlags::declare(CLI::App& parser) {
  declare_config(parser, config);
  parser.add_flag("--restart", restart, "Move an existing run aside and start over");
}

void CheckupFlags::declare(CLI::App& parser) {
  parser.add_option("CONFIG", config.path, "A TOML file or a run folder, for its model and device");
  declare_set_and_device(parser, config.overrides);
  parser.add_flag("--worker", is_worker)->group("");
}

std::vector<std::string> CheckupFlags::worker_words(const char* command) const {
  std::vector<std::string> words{command, "--worker"};
  if (!config.path.empty()) words.push_back(config.resolved_path());
  std::ranges::copy(override_words(config.overrides), std::back_inserter(words));
  return words;
}

}  // namespace trainyard::app
