#include <spdlog/spdlog.h>

#include <algorithm>
#include <stdexcept>

#include "app/command_line.h"
#include "app/outcomes.h"
#include "pipeline/distributed/membership.h"
#include "pipeline/hardware/errors.h"
#include "pipeline/hardware/host.h"
#include "pipeline/run/console.h"

namespace {

using trainyard::app::Outcome;

// A job's stdout is one document, from rank 0.
bool is_follower() {
  try {
    return trainyard::distributed::read_membership().rank > 0;
  } catch (const std::invalid_argument&) {
    return false;
  }
}

// Everywhere in the program, std::invalid_argument means that the user's input is at fault.
Outcome run(const std::vector<std::string>& words) {
  namespace app = trainyard::app;
  try {
    const app::Invocation invocation = app::parse_command_line(words);
    return invocation.action ? invocation.action(invocation.common) : Outcome{};
  } catch (const std::exception& error) {
    const std::string message = trainyard::hardware::explain(error);
    const bool bad_input = dynamic_cast<const std::invalid_argument*>(&error) != nullptr;
    spdlog::error("{}", message);
    return {is_follower() ? trainyard::Json() : trainyard::Json{{"error", message}}, "",
            bad_input ? app::kBadInput : app::kFailed};
  }
}

}  // namespace

int main(int count, char** values) {
  trainyard::hardware::tune_process();
  trainyard::start_logging();
  const std::vector<std::string> words(values + 1, values + count);
  // Read from the words, so that bad usage gets its JSON too.
  return trainyard::app::print(run(words), std::ranges::count(words, "--json") > 0);
}
