#pragma once

#include <exception>
#include <list>
#include <nlohmann/json_fwd.hpp>

#include "pipeline/distributed/watchdog.h"

namespace c10d {
class Backend;
}

namespace trainyard::distributed {

// Undoes something when it goes out of scope.
using Scope = std::unique_ptr<void, std::function<void(void*)>>;

struct Share {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

// The processes of one job. One process is a trivial group, in which all of this costs nothing.
//
// The collectives here run on the host, over Gloo, so agreeing on a stop never waits for a GPU.
// All ranks must call them in the same order.
class Group {
 public:
  // Must end the process: its main thread may be stuck.
  using Abandon = std::function<void(const Verdict&)>;

  Group();
  // Waits for the others.
  Group(Membership member, std::chrono::duration<double> timeout, Abandon abandon);
  ~Group();
  static Group& alone();

  [[nodiscard]] const Membership& member() const { return member_; }
  [[nodiscard]] int rank() const { return member_.rank; }
  [[nodiscard]] int size() const { return member_.size; }
  [[nodiscard]] bool leads() const { return rank() == 0; }
  // This rank's part of so many things. Parts differ by one at most.
  [[nodiscard]] Share share_of(std::int64_t total) const;

  std::vector<double> sum(std::vector<double> values);
  std::vector<double> max(std::vector<double> values);
  double min(double value) { return -max({-value})[0]; }
  bool all(bool condition) { return min(condition ? 1 : 0) > 0; }
  bool any(bool condition) { return !all(!condition); }
  void barrier() { all(true); }
  // Each rank's value, by rank.
  std::vector<nlohmann::json> gather(const nlohmann::json& own);
  // Rank 0's value.
  nlohmann::json broadcast(const nlohmann::json& own);

  // From here on tensors travel over NCCL, on the current GPU. NCCL takes its memory now.
  void use_gpus(bool some_are_shared);
  // For tensors on the device; not in a trivial group.
  [[nodiscard]] c10d::Backend& backend() const;
  // The same among the ranks first, first + stride, and so on, `count` in all. All of them ask for
  // it together.
  [[nodiscard]] c10d::Backend& backend_among(int first, int stride, int count);

  // Tells the watchdog what this rank is doing.
  [[nodiscard]] Scope during(Activity activity);
  // What to do before the process is abandoned. It runs on another thread.
  [[nodiscard]] Scope before_abandoning(std::function<void(const Verdict&)> action);
  // Ends the job on all ranks.
  [[noreturn]] void end(Verdict verdict);
  [[noreturn]] void end(const std::exception& error);
  // For a wait on other ranks: a failure ends the job, and names the rank that is to blame.
  void await(const std::function<void()>& wait);
  // After this, the end of a rank alarms nobody.
  void disband();

 private:
  void abandon(const Verdict& verdict);

  Membership member_;
  Abandon abandon_;
  std::mutex last_actions_mutex_;
  std::list<std::function<void(const Verdict&)>> last_actions_;
  std::optional<StoreServer> server_;
  std::unique_ptr<Watchdog> watchdog_;
  struct Backends;
  std::unique_ptr<Backends> backends_;
};

}  // namespace trainyard::distributed
