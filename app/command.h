#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/config/setting.h"
#include "pipeline/evaluate/generation.h"

namespace trainyard::app {

enum ExitCode : std::uint8_t {
  kDone = 0,
  kFailed = 1,
  kBadInput = 2,
  kGateFailed = 3,
  kResumable = 75
};

inline constexpr std::array kPlatforms{"gitlab", "kubernetes", "slurm", "systemd"};

// The command line, parsed but not yet judged.
struct Arguments {
  std::vector<std::string> words;
  std::string target;  // CONFIG, MODEL or DIR
  std::vector<std::string> sets;
  std::map<std::string, std::string> short_forms;  // by flag
  bool json = false;
  bool dry_run = false;
  bool restart = false;
  std::optional<std::string> model;
  std::optional<std::string> out;
  Prompt prompt;
  SamplingOptions sampling;
  bool decode = false;
  std::optional<std::string> trial;
  std::optional<std::string> part;
  std::vector<std::string> folders;
  std::optional<std::string> format;
  std::string metric;
  bool accept = false;
  std::optional<std::string> night;
  std::string platform;
  std::string burn_in = "1m";
  bool profile = false;
  bool is_worker = false;  // a child of doctor or stress
};

// What goes to stdout: the document with --json, else the text.
struct Outcome {
  Json document;
  std::string text;
  ExitCode code = kDone;
};

// The groups of options that a command takes.
enum Takes : std::uint16_t {
  kConfig = 1,  // CONFIG, --set and its short forms
  kRestart = 2,
  kOtherModel = 4,
  kModel = 8,
  kSampling = 16,
  kDecode = 32,
  kFolder = 64,
  kShare = 128,
  kReport = 256,
  kNight = 512,
  kPlatform = 1024,
  kCheckup = 2048,  // CONFIG if there is one, --set and --device
  kBurnIn = 4096,
  kProfile = 8192,
};

struct Command {
  const char* name;
  const char* summary;
  const char* example;
  unsigned takes;
  Outcome (*run)(const Arguments&);
};

const std::vector<Command>& commands();

Outcome bench_command(const Arguments& arguments);
Outcome completion_command(const Arguments& arguments);
Outcome deploy_command(const Arguments& arguments);
Outcome doctor_command(const Arguments& arguments);
Outcome evaluate_command(const Arguments& arguments);
Outcome generate_command(const Arguments& arguments);
Outcome init_command(const Arguments& arguments);
Outcome nightly_command(const Arguments& arguments);
Outcome prepare_command(const Arguments& arguments);
Outcome report_command(const Arguments& arguments);
Outcome run_command(const Arguments& arguments);
Outcome settings_command(const Arguments& arguments);
Outcome stress_command(const Arguments& arguments);
Outcome sweep_command(const Arguments& arguments);
Outcome tokenize_command(const Arguments& arguments);
Outcome train_command(const Arguments& arguments);

}  // namespace trainyard::app
