#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>

#include "pipeline/distributed/group.h"

// Rank 0 alone prepares data, holds the run folder and decides what is stale. The other ranks are
// workers: they wait until rank 0 calls them to work that needs every rank.
namespace trainyard::distributed {

enum class Procedure : std::uint8_t { kTrain, kScore, kBench, kTryLoad, kTryAllReduce, kEnd };

struct Call {
  Procedure procedure = Procedure::kEnd;
  nlohmann::json arguments;
};

// On rank 0, which then runs the same procedure itself.
void call_workers(Group& group, Procedure procedure, const nlohmann::json& arguments = {});
// On a worker.
Call receive_call(Group& group);
// Refuses a folder of rank 0's that this host does not have. An empty name passes.
void require_shared(const std::string& folder);

}  // namespace trainyard::distributed
