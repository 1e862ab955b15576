#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "pipeline/distributed/verdict.h"

namespace trainyard::distributed {

enum class Activity : std::uint8_t {
  kUnhurried,  // preparing data, reading and writing files: it may take any time
  kComputing,  // it must come to an end within the time-out
  kWaiting,    // for other ranks
};

// Finds ranks that have died or hang, which NCCL's own watchdog cannot inside a CUDA graph.
//
// Each rank keeps two counters in the store: a beat that says that it lives, and its progress.
// One thread exchanges them. Another judges, since the first blocks when the store is cut off.
// Time is counted in that thread's ticks, so a job that is suspended as a whole comes to no harm.
class Watchdog {
 public:
  // `on_verdict` is called at most once, on the judging thread.
  Watchdog(const Membership& member, std::chrono::duration<double> timeout,
           std::function<void(const Verdict&)> on_verdict);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  // Each change counts as progress. Returns the activity before.
  Activity change_to(Activity activity);
  // Ends the job on all ranks.
  void report(Verdict verdict);
  // Ends the job too, but first takes a few seconds to find the rank that is to blame.
  void report_broken_link(const std::string& symptom);

 private:
  struct Peer {
    std::string host;  // empty until it has joined
    std::int64_t beat = 0;
    std::int64_t progress = 0;
    Activity activity = Activity::kUnhurried;
    std::int64_t silent_ticks = 0;
  };

  void exchange_signs_of_life();
  void take_in(const std::vector<std::string>& signs);
  void judge();
  [[nodiscard]] std::optional<std::string> find_fault() const;
  [[nodiscard]] std::string names_of(const std::function<bool(const Peer&)>& chosen) const;
  [[nodiscard]] std::int64_t ticks_in(std::chrono::duration<double> time) const;
  // False once the watchdog is being destroyed.
  bool sleep_a_tick(std::unique_lock<std::mutex>& lock);

  Membership member_;
  std::chrono::duration<double> timeout_;
  std::chrono::duration<double> tick_;
  std::function<void(const Verdict&)> on_verdict_;
  Store store_;
  std::atomic<Activity> activity_ = Activity::kUnhurried;
  std::atomic<std::int64_t> progress_ = 0;

  std::mutex mutex_;  // for the rest
  std::condition_variable ending_changed_;
  bool ending_ = false;
  std::vector<Peer> peers_;
  std::int64_t idle_ticks_ = 0;  // since any rank made progress
  std::optional<std::string> broken_link_;
  std::int64_t broken_ticks_ = 0;
  std::optional<Verdict> verdict_;

  std::jthread exchanging_;
  std::jthread judging_;
};

}  // namespace trainyard::distributed
