#pragma once

#include "pipeline/hardware/machine.h"

// The leader alone prepares data, holds the run folder and decides what is stale. The other ranks
// wait for its orders, and join in the work that needs them.
namespace trainyard {

enum class Order : std::uint8_t { kTrain, kScore, kBench, kTryLoad, kTryAllReduce, kEnd };

void give_order(distributed::Group& group, Order order, const Json& details = {});

// Returns the exit code that comes with kEnd.
int follow_orders(const Config& config, const hardware::Machine& machine);

}  // namespace trainyard
