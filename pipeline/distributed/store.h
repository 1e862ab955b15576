#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/distributed/membership.h"

namespace c10d {
class Store;
}

namespace trainyard::distributed {

// One connection to a job's TCPStore, for one thread at a time. Calls throw if it is cut.
class Store {
 public:
  // Waits until the store is there, for at most `patience`.
  Store(const Membership& member, std::chrono::duration<double> patience);

  void set(const std::string& key, const std::string& value);
  // The value that the key has afterwards.
  std::string replace(const std::string& key, const std::string& expected,
                      const std::string& value);
  // Empty if the key does not exist. Unlike get, it never waits.
  std::string peek(const std::string& key) { return replace(key, "", ""); }
  // All must exist.
  std::vector<std::string> get(const std::vector<std::string>& keys);

  [[nodiscard]] c10d::Store& c10d() const { return *store_; }

 private:
  std::shared_ptr<c10d::Store> store_;
};

// Serves a store for as long as it lives.
class StoreServer {
 public:
  // Port 0 takes a free one.
  StoreServer(std::uint16_t port, bool loopback_only);

  [[nodiscard]] std::uint16_t port() const { return port_; }

 private:
  std::shared_ptr<c10d::Store> store_;
  std::uint16_t port_;
};

}  // namespace trainyard::distributed
