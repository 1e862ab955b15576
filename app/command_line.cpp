#include "app/command_line.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/build_facts.h"
#include "app/commands.h"
#include "pipeline/config/spelling.h"

namespace trainyard::app {
namespace {

Action declare_all_flags(CLI::App& parser, const Command& command, CommonFlags& common) {
  Action action = command.declare(parser);
  parser.add_flag("--dry-run", common.dry_run,
                  "Check the config and inputs, print the plan, write nothing");
  parser.add_flag("--json", common.json, "Make stdout one JSON document");
  parser.footer(fmt::format("Example:\n  trainyard {} {}", command.name, command.example));
  return action;
}

// Two flags may stand bare. They get their value here, so that they never swallow CONFIG.
void complete_bare_flags(std::vector<std::string>& words) {
  const std::vector<std::string> precisions{"auto", "bf16", "fp16", "fp32",
                                            "fp8",  "no",   "true", "false"};
  for (std::size_t at = 0; at < words.size(); ++at) {
    const bool precision_follows =
        at + 1 < words.size() && std::ranges::count(precisions, words[at + 1]) > 0;
    if (words[at] == "--resume-from-checkpoint" ||
        (words[at] == "--mixed-precision" && !precision_follows)) {
      words[at] += "=auto";
    }
  }
}

// CLI11 names an unknown word, but not what was meant.
void refuse_unknown_words(const CLI::App& parser) {
  const bool chose_command = !parser.get_subcommands().empty();
  const CLI::App& chosen = chose_command ? *parser.get_subcommands().front() : parser;
  const std::vector<std::string> unknown = parser.remaining(/*recurse=*/true);
  if (unknown.empty()) return;
  std::vector<std::string> known;
  if (!chose_command) {
    for (const Command& command : commands()) known.emplace_back(command.name);
    throw std::invalid_argument(fmt::format("unknown command {}{} (`trainyard --help` lists them)",
                                            unknown[0], did_you_mean(unknown[0], known)));
  }
  for (const CLI::Option* option : chosen.get_options()) known.push_back(option->get_name());
  const std::string flag = unknown[0].substr(0, unknown[0].find('='));
  std::string problem = "unknown option " + flag + did_you_mean(flag, known);
  if (std::ranges::count(known, flag) > 0) problem = flag + " belongs after the command";
  if (!flag.starts_with('-')) problem = "unexpected argument " + unknown[0];
  if (flag == "--restart") problem = "only run and train take --restart";
  if (!flag.starts_with('-') && chosen.get_option_no_throw("--resume-from-checkpoint") != nullptr &&
      chosen.count("--resume-from-checkpoint") > 0) {
    problem += "; a path is given as --resume-from-checkpoint=PATH";
  }
  throw std::invalid_argument(
      fmt::format("{} (see `trainyard {} --help`)", problem, chosen.get_name()));
}

}  // namespace

std::vector<std::string> flags_of(const Command& command) {
  CLI::App parser;
  CommonFlags unused;
  declare_all_flags(parser, command, unused);
  std::vector<std::string> flags;
  for (const CLI::Option* option : parser.get_options()) {
    if (option->nonpositional() && !option->get_group().empty())
      flags.push_back(option->get_name());
  }
  return flags;
}

Invocation parse_command_line(std::vector<std::string> words) {
  Invocation invocation{.common = {.words = words}};
  CLI::App parser("Trains, fine-tunes and evaluates language models, from one TOML file.",
                  "trainyard");
  parser.set_version_flag("--version", std::string(build_facts()));
  parser.require_subcommand(0, 1);
  parser.allow_extras();
  parser.get_formatter()->column_width(36);
  parser.footer(
      "Exit codes: 0 done, 1 failed or diverged, 2 bad usage, config or input,\n"
      "3 a quality gate failed, 75 stopped early and resumable.\n"
      "Running a command again is always safe.");
  for (const Command& command : commands()) {
    CLI::App* subcommand = parser.add_subcommand(command.name, command.summary);
    const Action action = declare_all_flags(*subcommand, command, invocation.common);
    subcommand->callback([&invocation, action] { invocation.action = action; });
  }

  complete_bare_flags(words);
  std::ranges::reverse(words);  // as CLI11 takes them
  try {
    parser.parse(words);
  } catch (const CLI::Success& request) {
    parser.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    const auto chosen = parser.get_subcommands();
    throw std::invalid_argument(fmt::format("{} (see `trainyard {}--help`)", error.what(),
                                            chosen.empty() ? "" : chosen[0]->get_name() + " "));
  }
  refuse_unknown_words(parser);
  if (!invocation.action) throw std::invalid_argument("name a command\n\n" + parser.help());
  return invocation;
}

}  // namespace trainyard::app
