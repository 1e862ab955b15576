#include "pipeline/distributed/rpc.h"

#include <fmt/format.h>

#include <filesystem>

namespace trainyard::distributed {

void call_workers(Group& group, Procedure procedure, const nlohmann::json& arguments) {
  group.broadcast({{"procedure", procedure}, {"arguments", arguments}});
}

Call receive_call(Group& group) {
  const nlohmann::json message = group.broadcast({});
  return {message.at("procedure").get<Procedure>(), message.at("arguments")};
}

void require_shared(const std::string& folder) {
  if (folder.empty() || std::filesystem::exists(folder)) return;
  throw std::invalid_argument(fmt::format(
      "cannot see {}; all hosts need the run folder and the caches on a shared file system, at "
      "the same path",
      folder));
}

}  // namespace trainyard::distributed
