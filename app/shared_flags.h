#pragma once

#include <string>
#include <vector>

#include "app/command.h"
#include "app/overrides.h"

// The flags that several commands take.
namespace trainyard::app {

// CONFIG, --set and all its short forms.
void declare_config(CLI::App& parser, ConfigFlags& config);
// --set, and of its short forms only --device.
void declare_set_and_device(CLI::App& parser, Overrides& overrides);
void declare_model(CLI::App& parser, std::string& model);

struct NoFlags {
  void declare(CLI::App& /*parser*/) {}
};

// Of run and train.
struct TrainingFlags {
  ConfigFlags config;
  bool restart = false;

  void declare(CLI::App& parser);
};

// Of doctor and stress, whose CONFIG is optional.
struct CheckupFlags {
  ConfigFlags config;
  bool is_worker = false;

  void declare(CLI::App& parser);
  // The same command as a child that does one part of the work.
  [[nodiscard]] std::vector<std::string> worker_words(const char* command) const;
};

}  // namespace trainyard::app
