#pragma once

#include <filesystem>

#include "app/command.h"
#include "pipeline/run/summary.h"

// How results look on stdout.
namespace trainyard::app {

// Aligned lines of "name  value"; nested objects give dotted names, and nulls are left out.
std::string as_table(const Json& fields);

// Returns the exit code.
int print(const Outcome& outcome, bool json);

Outcome plain_outcome(const Json& fields);
Outcome plan_outcome(const Json& plan);
// With the exit code and the advice that the status calls for.
Outcome summary_outcome(const Summary& summary, const std::filesystem::path& folder);

// With an error, the same results, but as a failure.
Outcome failed_if(const std::optional<std::string>& error, Outcome outcome);

}  // namespace trainyard::app
