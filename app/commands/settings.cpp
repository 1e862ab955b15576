#include "app/command.h"
#include "pipeline/config/config.h"
#include "pipeline/config/toml_text.h"

namespace trainyard::app {

Outcome settings_command(const Arguments&) {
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

}  // namespace trainyard::app
