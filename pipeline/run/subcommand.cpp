#include "pipeline/run/subcommand.h"

#include <utility>

namespace trainyard {

SubcommandResult::SubcommandResult(const ChildProcess& ended) : exit_code(ended.exit_code()) {
  // With NCCL_DEBUG, other lines surround the document.
  const std::string output = "\n" + ended.output();
  const std::size_t first = std::min(output.find("\n{\n"), output.size());
  document = nlohmann::json::parse(output.substr(first, output.find("\n}\n", first) + 2 - first),
                                   nullptr, /*allow_exceptions=*/false);
  if (!document.is_object()) document = nlohmann::json::object();
  failure = document.value("error", "it " + ended.describe_end());
}

SubcommandResult run_subcommand(std::vector<std::string> arguments,
                                const ChildProcess::Variables& variables, int log,
                                const StopRequest* stop) {
  arguments.emplace_back("--json");
  ChildProcess child(arguments, variables, log);
  for (bool told = false; !child.has_ended(); child.poll()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (stop != nullptr && stop->cause() != 0 && !std::exchange(told, true)) child.send(SIGTERM);
  }
  return SubcommandResult(child);
}

ChildProcess::Variables without_launcher() {
  return {{"WORLD_SIZE", ""},
          {"OMPI_COMM_WORLD_SIZE", ""},
          {"SLURM_STEP_NUM_TASKS", ""},
          {"TRAINYARD_HOSTS", ""}};
}

}  // namespace trainyard
