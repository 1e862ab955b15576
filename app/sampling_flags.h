#pragma once

#include "app/command.h"
#include "app/overrides.h"
#include "pipeline/generate/text_generator.h"
#include "pipeline/model_source/loaded_model.h"

namespace trainyard::app {

// What generate and chat share: the model, its device, and how tokens are drawn.
struct SamplingFlags {
  std::string model;
  TextOptions text;
  Overrides overrides;

  void declare(CLI::App& parser);
};

// Loads the model and passes it to `use`. A dry run gives the plan for `prompt` instead.
Outcome with_model(const SamplingFlags& flags, const CommonFlags& common, std::string_view prompt,
                   const std::function<Outcome(const LoadedModel&)>& use);

}  // namespace trainyard::app
