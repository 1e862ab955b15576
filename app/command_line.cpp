#include "app/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>

#include "app/build_facts.h"
#include "app/overrides.h"
#include "pipeline/config/spelling.h"

namespace trainyard::app {
namespace {

void add_short_form(CLI::App& parser, Arguments& arguments, const ShortForm& form) {
  const auto store = [&arguments, &form](const std::string& value) {
    arguments.short_forms[form.flag] = value;
  };
  parser.add_option_function<std::string>(form.flag, store, form.help)
      ->type_name(form.value_name)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
      ->group("Short forms of --set");
}

void add_settings(CLI::App& parser, Arguments& arguments, bool all_short_forms) {
  parser
      .add_option("--set", arguments.sets, "Override a config key; `trainyard settings` lists them")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  for (const ShortForm& form : short_forms()) {
    if (all_short_forms || form.flag == "--device") add_short_form(parser, arguments, form);
  }
}

CLI::Validator within(double least, double most, const std::string& expected) {
  return {[=](const std::string& text) {
            double value = NAN;
            const bool valid =
                CLI::detail::lexical_cast(text, value) && value >= least && value <= most;
            return valid ? std::string() : fmt::format("must be {}, but is {}", expected, text);
          },
          ""};
}

void add_sampling(CLI::App& parser, Arguments& arguments) {
  SamplingOptions& sampling = arguments.sampling;
  parser.add_option("--prompt", arguments.prompt.text, "The text to continue");
  CLI::Option* chat = parser.add_flag("--chat", arguments.prompt.is_chat,
                                      "Answer the prompt, through the model's chat template");
  parser.add_option("--system", arguments.prompt.system, "A system message before it")->needs(chat);
  parser
      .add_option("--max-tokens", sampling.max_tokens,
                  "Stop after this many, or at the end of text")
      ->check(within(0, 1e9, "a whole number from 0 to 1e9"))
      ->capture_default_str();
  parser.add_option("--temperature", sampling.temperature, "0 always takes the likeliest token")
      ->check(within(0, 1e9, "a number of at least 0"))
      ->capture_default_str();
  parser
      .add_option("--top-p", sampling.top_p, "Draw among the likeliest tokens that hold this share")
      ->check(within(0, 1, "a number from 0 to 1"))
      ->capture_default_str();
  parser.add_option("--seed", sampling.seed, "The same seed gives the same text")
      ->check(within(0, 1e19, "a whole number of at least 0"))
      ->capture_default_str();
  add_settings(parser, arguments, /*all_short_forms=*/false);
}

void add_profile(CLI::App& parser, Arguments& arguments) {
  CLI::Option* profile =
      parser.add_flag("--profile", arguments.profile,
                      "Also show where the time goes, and write a trace for Perfetto");
  parser.add_option("--out", arguments.out, "For the trace; by default bench-trace.json")
      ->type_name("FILE")
      ->needs(profile);
}

void add_share(CLI::App& parser, Arguments& arguments) {
  CLI::Option* trial =
      parser.add_option("--trial", arguments.trial, "Run only these trials, to their end")
          ->type_name("ID,...");
  parser.add_option("--part", arguments.part, "Run only every Nth trial, from the Ith")
      ->type_name("I/N")
      ->excludes(trial);
}

void add_report(CLI::App& parser, Arguments& arguments) {
  parser
      .add_option("DIR", arguments.folders,
                  "Runs, sweeps, folders that hold them, or a nightly folder")
      ->required();
  parser.add_option("--format", arguments.format, "Give only this, on stdout or in --out")
      ->check(CLI::IsMember({"text", "markdown", "json", "csv", "html", "metrics", "junit"}));
  parser
      .add_option("--out", arguments.out,
                  "A .html, .md, .json, .csv or .xml file, or a folder for all files")
      ->type_name("PATH");
  parser.add_option("--metric", arguments.metric, "Rank by this, such as validation.loss")
      ->type_name("NAME");
}

void add_night(CLI::App& parser, Arguments& arguments) {
  parser.add_flag("--accept", arguments.accept, "Make tonight's results the baseline");
  parser.add_option("--night", arguments.night, "Its name in the history; by default the date")
      ->type_name("NAME");
}

void add_platform(CLI::App& parser, Arguments& arguments) {
  parser.add_option("PLACE", arguments.platform, "Where it is to run")
      ->required()
      ->check(CLI::IsMember(std::vector<std::string>(kPlatforms.begin(), kPlatforms.end())));
  parser.add_option("--out", arguments.out, "For the files; by default deploy/PLACE")
      ->type_name("DIR");
}

void add_checkup(CLI::App& parser, Arguments& arguments) {
  parser.add_option("CONFIG", arguments.target,
                    "A TOML file or a run folder, for its model and device");
  add_settings(parser, arguments, /*all_short_forms=*/false);
  parser.add_flag("--worker", arguments.is_worker)->group("");
}

void add_options(CLI::App& parser, const Command& command, Arguments& arguments) {
  const auto takes = [&](Takes group) { return (command.takes & group) != 0; };
  if (takes(kFolder))
    parser.add_option("DIR", arguments.target, "Where to write it; by default here");
  if (takes(kPlatform)) add_platform(parser, arguments);
  if (takes(kConfig)) {
    parser.add_option("CONFIG", arguments.target, "A TOML file, or a run folder")
        ->required()
        ->check([](const std::string& name) { return name.empty() ? "is empty" : ""; });
    add_settings(parser, arguments, /*all_short_forms=*/true);
  }
  if (takes(kModel)) {
    parser
        .add_option("MODEL", arguments.target,
                    "A run, a sweep, a checkpoint, a Hugging Face folder or a hub name")
        ->required();
  }
  if (takes(kRestart))
    parser.add_flag("--restart", arguments.restart, "Move an existing run aside and start over");
  if (takes(kOtherModel)) {
    CLI::Option* model =
        parser.add_option("--model", arguments.model, "Score this model in place of the run's");
    parser.add_option("--out", arguments.out, "For its scores; by default <run.dir>-eval/<model>")
        ->needs(model);
  }
  if (takes(kNight)) add_night(parser, arguments);
  if (takes(kCheckup)) add_checkup(parser, arguments);
  if (takes(kBurnIn)) {
    parser
        .add_option("--burn-in", arguments.burn_in,
                    "How long all GPUs then work at once; 0 for not at all")
        ->type_name("TIME")
        ->capture_default_str();
  }
  if (takes(kProfile)) add_profile(parser, arguments);
  if (takes(kShare)) add_share(parser, arguments);
  if (takes(kReport)) add_report(parser, arguments);
  if (takes(kSampling)) add_sampling(parser, arguments);
  if (takes(kDecode))
    parser.add_flag("--decode", arguments.decode, "From a JSON array of ids to text");
  parser.add_flag("--dry-run", arguments.dry_run,
                  "Check the config and inputs, print the plan, write nothing");
  parser.add_flag("--json", arguments.json, "Make stdout one JSON document");
  parser.footer(fmt::format("Example:\n  trainyard {} {}", command.name, command.example));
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
    throw std::invalid_argument(
        fmt::format("unknown command {}; did you mean {}? (`trainyard --help` lists them)",
                    unknown[0], nearest_key(unknown[0], known)));
  }
  for (const CLI::Option* option : chosen.get_options()) known.push_back(option->get_name());
  const std::string flag = unknown[0].substr(0, unknown[0].find('='));
  const std::string nearest = nearest_key(flag, known);
  std::string problem = fmt::format("unknown option {}; did you mean {}?", flag, nearest);
  if (nearest == flag) problem = flag + " belongs after the command";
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
  Arguments unused;
  add_options(parser, command, unused);
  std::vector<std::string> flags;
  for (const CLI::Option* option : parser.get_options()) {
    if (option->nonpositional() && !option->get_group().empty())
      flags.push_back(option->get_name());
  }
  return flags;
}

Invocation parse_command_line(std::vector<std::string> words) {
  Invocation invocation{.arguments = {.words = words}};
  CLI::App parser("Raw text to a trained, evaluated language model, from one TOML file.",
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
    subcommand->callback([&] { invocation.command = &command; });
    add_options(*subcommand, command, invocation.arguments);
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
  if (invocation.command == nullptr)
    throw std::invalid_argument("name a command\n\n" + parser.help());
  return invocation;
}

}  // namespace trainyard::app
