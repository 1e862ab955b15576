#pragma once

#include <chrono>
#include <cstdint>
#include <string>

// The few socket calls that c10d leaves to its caller.
namespace trainyard::distributed {

// For c10d's own time-outs, since the watchdog judges who is late. Its milliseconds fit an int.
constexpr std::chrono::days kNoTimeout{24};

struct Listener {
  int descriptor;
  std::uint16_t port;
};

// Port 0 takes a free one. Throws std::system_error.
Listener listen_on_loopback(std::uint16_t port);

// Whether something accepted a connection in time. The name may resolve late, as a pod's does.
bool wait_for_server(const std::string& host, std::uint16_t port,
                     std::chrono::duration<double> patience);

// The numeric address from which this host reaches that one; empty if there is no route.
std::string own_address_towards(const std::string& host);

}  // namespace trainyard::distributed
