#include "app/commands.h"
#include "app/shared_flags.h"
#include "pipeline/config/config.h"
#include "pipeline/config/toml_text.h"

namespace trainyard::app {
namespace {

Outcome execute_settings(const NoFlags& /*flags*/, const CommonFlags& /*common*/) {
  Config config({});
  for (const char* key : {"evaluate.tasks.NAME.kind", "nightly.models.NAME", "deploy.env.NAME",
                          "deploy.kubernetes.node_selector.NAME"})
    config.declare(key);
  Json document = Json::object();
  for (const AnySetting* setting : config.all()) {
    document[setting->key] = {{"default", setting->default_value},
                              {"takes", setting->expected},
                              {"affects", name_of(setting->effect)},
                              {"help", setting->help}};
  }
  return {document, settings_reference(config.all())};
}

}  // namespace

Command settings_command() {
  return make_command("settings", "List every config key with its default", "", execute_settings);
}

}  // namespace trainyard::app
