#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "data/remote/http.h"
#include "pipeline/config/value_types.h"

namespace trainyard {

// Two parties claim one copy. No later try can help.
struct Conflict : remote::Refusal {
  using Refusal::Refusal;
};

// Brings a copy up to date again and again, on a thread of its own, so that an outage holds nothing
// up. The log says when one starts and ends.
class BackgroundSync {
 public:
  // It does whatever is due. All is due in one that `is_last`.
  using Round = std::function<void(bool is_last)>;

  // The round's requests must go with `watch`.
  BackgroundSync(std::string label, Seconds period, remote::Watch& watch, Round round);
  BackgroundSync(const BackgroundSync&) = delete;
  BackgroundSync& operator=(const BackgroundSync&) = delete;
  ~BackgroundSync();

  // Waits for a last round, and returns why there was none. It gives up once rounds have failed for
  // `failing`, or no request has succeeded for `silent`. Any thread may call it.
  std::optional<std::string> finish(Seconds failing, Seconds silent);

 private:
  using Clock = std::chrono::steady_clock;

  void run();
  void note_failure(const std::exception& error, bool is_last);

  std::string label_;
  Seconds period_;
  remote::Watch& watch_;
  Round round_;
  std::mutex guard_;
  std::condition_variable changed_;
  bool wants_last_ = false;
  bool has_ended_ = false;
  std::optional<std::string> failure_;  // of the latest round
  std::optional<Clock::time_point> last_fails_since_;
  std::jthread thread_;
};

// For what cannot go on without the server: calls `work` until it throws no NetworkFailure.
void insist(const std::string& label, Seconds patience, const std::function<void()>& work);

}  // namespace trainyard
