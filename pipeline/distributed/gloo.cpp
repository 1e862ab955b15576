#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "pipeline/distributed/backends.h"
#include "pipeline/distributed/network.h"

namespace trainyard::distributed {

BackendPointer connect_gloo(const StorePointer& store, const Membership& member) {
  using Gloo = c10d::ProcessGroupGloo;
  const auto options = Gloo::Options::create(kNoTimeout);
  // Gloo's own guess is the host's name, which in a container often leads nowhere.
  const std::string address =
      member.on_one_host ? "127.0.0.1" : own_address_towards(member.address);
  if (const std::optional<std::string> names = environment_variable("GLOO_SOCKET_IFNAME")) {
    options->devices = {Gloo::createDeviceForInterface(names->substr(0, names->find(',')))};
  } else {
    options->devices = {Gloo::createDeviceForHostname(address)};
  }
  return c10::make_intrusive<Gloo>(store, member.rank, member.size, options);
}

}  // namespace trainyard::distributed
