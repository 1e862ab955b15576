#pragma once

#include <array>
#include <vector>

#include "app/command.h"

// A new command is a file in commands/, a line here and an entry in commands().
namespace trainyard::app {

Command bench_command();
Command chat_command();
Command clean_command();
Command completion_command();
Command deploy_command();
Command doctor_command();
Command evaluate_command();
Command export_command();
Command generate_command();
Command init_command();
Command list_command();
Command nightly_command();
Command prepare_command();
Command preview_command();
Command report_command();
Command run_command();
Command settings_command();
Command stress_command();
Command sweep_command();
Command tokenize_command();
Command train_command();

// In the order of --help.
const std::vector<Command>& commands();

// What `deploy` takes as PLACE, and `completion` offers.
inline constexpr std::array kPlatforms{"gitlab", "kubernetes", "slurm", "systemd"};

}  // namespace trainyard::app
