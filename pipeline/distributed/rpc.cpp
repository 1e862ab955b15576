#include "pipeline/distributed/rpc.h"

namespace trainyard::distributed {

void call_workers(Group& group, Procedure procedure, const nlohmann::json& arguments) {
  group.broadcast({{"procedure", procedure}, {"arguments", arguments}});
}

Call receive_call(Group& group) {
  const nlohmann::json message = group.broadcast({});
  return {message.at("procedure").get<Procedure>(), message.at("arguments")};
}

}  // namespace trainyard::distributed
