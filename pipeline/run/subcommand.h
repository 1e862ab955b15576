#pragma once

#include <nlohmann/json.hpp>

#include "pipeline/run/child_process.h"
#include "pipeline/run/stop_request.h"

// Commands of this program as children, so that a crash or a lack of memory stays theirs.
namespace trainyard {

// What a child with --json has said.
struct SubcommandResult {
  explicit SubcommandResult(const ChildProcess& ended);

  std::optional<int> exit_code;  // empty if a signal ended it
  nlohmann::json document;       // an object, if only an empty one
  std::string failure;           // its error, or else how it ended
};

// Adds --json, and waits. Once `stop` has a cause, the child gets SIGTERM.
SubcommandResult run_subcommand(std::vector<std::string> arguments,
                                const ChildProcess::Variables& variables, int log = STDERR_FILENO,
                                const StopRequest* stop = nullptr);

// A launcher that has started this process has not started its children.
ChildProcess::Variables without_launcher();

}  // namespace trainyard
