#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/config/setting.h"

namespace trainyard::app {

enum ExitCode : std::uint8_t {
  kDone = 0,
  kFailed = 1,
  kBadInput = 2,
  kGateFailed = 3,
  kResumable = 75
};

// What goes to stdout: the document with --json, else the text.
struct Outcome {
  Json document;
  std::string text;
  ExitCode code = kDone;
};

// What every command takes.
struct CommonFlags {
  std::vector<std::string> words;  // the whole command line, which starts further ranks
  bool json = false;
  bool dry_run = false;
};

using Action = std::function<Outcome(const CommonFlags&)>;

struct Command {
  const char* name;
  const char* summary;
  const char* example;
  // Declares the command's own flags. The action runs it with what the parser stores in them.
  std::function<Action(CLI::App&)> declare;
};

// `Flags` has a member `declare(CLI::App&)`, which binds its fields to the parser.
template <class Flags>
Command make_command(const char* name, const char* summary, const char* example,
                     Outcome (*execute)(const Flags&, const CommonFlags&)) {
  return {name, summary, example, [execute](CLI::App& parser) -> Action {
            const auto flags = std::make_shared<Flags>();
            flags->declare(parser);
            return [execute, flags](const CommonFlags& common) { return execute(*flags, common); };
          }};
}

}  // namespace trainyard::app
