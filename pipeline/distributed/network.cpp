#include "pipeline/distributed/network.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <memory>
#include <system_error>
#include <thread>

namespace trainyard::distributed {
namespace {

// A descriptor, or -1.
int connect_to(const std::string& host, std::uint16_t port, int type) {
  const addrinfo wanted{.ai_socktype = type};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found) != 0) return -1;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (; found != nullptr; found = found->ai_next) {
    const int descriptor = socket(found->ai_family, type | SOCK_CLOEXEC, 0);
    if (descriptor < 0) continue;
    const timeval limit{.tv_sec = 2};
    setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
    if (connect(descriptor, found->ai_addr, found->ai_addrlen) == 0) return descriptor;
    close(descriptor);
  }
  return -1;
}

}  // namespace

Listener listen_on_loopback(std::uint16_t port) {
  const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0) throw std::system_error(errno, std::generic_category());
  const int yes = 1;
  setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof(address);
  if (bind(descriptor, generic, length) != 0 || listen(descriptor, SOMAXCONN) != 0 ||
      getsockname(descriptor, generic, &length) != 0) {
    const int cause = errno;
    close(descriptor);
    throw std::system_error(cause, std::generic_category());
  }
  return {descriptor, ntohs(address.sin_port)};
}

bool wait_for_server(const std::string& host, std::uint16_t port,
                     std::chrono::duration<double> patience) {
  const auto start = std::chrono::steady_clock::now();
  do {
    if (const int descriptor = connect_to(host, port, SOCK_STREAM); descriptor >= 0) {
      close(descriptor);
      return true;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  } while (std::chrono::steady_clock::now() - start < patience);
  return false;
}

std::string own_address_towards(const std::string& host) {
  const int descriptor = connect_to(host, 1, SOCK_DGRAM);  // picks a route, and sends nothing
  if (descriptor < 0) return "";
  sockaddr_storage address{};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof(address);
  std::array<char, NI_MAXHOST> text{};
  if (getsockname(descriptor, generic, &length) == 0) {
    getnameinfo(generic, length, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  }
  close(descriptor);
  return text.data();
}

}  // namespace trainyard::distributed
