#include "pipeline/stages/preview.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "app/commands.h"
#include "app/shared_flags.h"
#include "pipeline/run/console.h"

namespace trainyard::app {
namespace {

struct PreviewFlags {
  ConfigFlags config;
  std::int64_t limit = 3;

  void declare(CLI::App& parser) {
    declare_config(parser, config);
    parser.add_option("--limit", limit, "How many examples to show")
        ->type_name("N")
        ->check(CLI::Range(std::int64_t{1}, std::int64_t{1'000'000'000}))
        ->capture_default_str();
  }
};

Json as_json(const PreviewedExample& example) {
  std::string text;
  Json trained = Json::array();
  for (const auto& [part, is_trained] : example.stretches) {
    text += part;
    if (is_trained) trained.push_back(part);
  }
  Json fields{{"file", example.file}, {"line", example.line ? Json(*example.line) : Json()},
              {"ids", example.ids},   {"text", text},
              {"trained", trained},   {"cut_tokens", example.cut_tokens}};
  if (!example.response.empty()) fields["response"] = example.response;
  return fields;
}

std::string as_text(const PreviewedExample& example, bool in_colour) {
  std::string text = fmt::format(
      "--- {}{}{}: {} tokens{}\n", without_controls(example.file),
      example.line ? fmt::format(":{}", *example.line) : "",
      example.response.empty() ? "" : ", " + example.response, example.ids.size(),
      example.cut_tokens > 0 ? fmt::format(", and {} more past the context", example.cut_tokens)
                             : "");
  for (const auto& [part, is_trained] : example.stretches) {
    if (is_trained) text += in_colour ? "\x1b[1;32m" : "[[";
    text += without_controls(part, "\n\t");
    if (is_trained) text += in_colour ? "\x1b[0m" : "]]";
  }
  return text + "\n\n";
}

Outcome execute_preview(const PreviewFlags& flags, const CommonFlags& /*common*/) {
  const bool in_colour = isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  Outcome outcome{{{"examples", Json::array()}}, ""};
  for (const PreviewedExample& example :
       preview(Config(config_sources(flags.config)), flags.limit)) {
    outcome.document["examples"].push_back(as_json(example));
    outcome.text += as_text(example, in_colour);
  }
  outcome.text += fmt::format("The trained tokens are {}.\n", in_colour ? "green" : "in [[ ]]");
  return outcome;
}

}  // namespace

Command preview_command() {
  return make_command("preview", "Show the first examples, with the trained tokens marked",
                      "experiment.toml --limit 5", execute_preview);
}

}  // namespace trainyard::app
