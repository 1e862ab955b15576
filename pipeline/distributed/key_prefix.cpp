#include "pipeline/distributed/key_prefix.h"

#include <fmt/format.h>

#include <random>
#include <stdexcept>
#include <thread>

#include "pipeline/distributed/store.h"

namespace trainyard::distributed {

std::string agree_on_key_prefix(const Membership& member, std::chrono::duration<double> patience) {
  Store store(member, patience);
  const auto end = std::chrono::steady_clock::now() + patience;
  const auto wait_for = [&](int rank) {
    if (std::chrono::steady_clock::now() > end) {
      throw std::runtime_error(fmt::format("rank {} has not joined within {:.0f} s (run.timeout)",
                                           rank, patience.count()));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  };
  std::random_device random;
  std::string token = fmt::format("{:08x}{:08x}", random(), random());

  if (member.rank > 0) {
    store.set(fmt::format("asks/{}", member.rank), token);
    while (store.peek("answer/" + token).empty()) wait_for(0);
    std::string prefix = store.peek("answer/" + token);
    store.set(fmt::format("knows/{}", member.rank), prefix);
    return prefix;
  }
  for (int rank = 1; rank < member.size; ++rank) {
    while (store.peek(fmt::format("knows/{}", rank)) != token) {
      store.set("answer/" + store.peek(fmt::format("asks/{}", rank)), token);
      wait_for(rank);
    }
  }
  return token;
}

}  // namespace trainyard::distributed
