#include "pipeline/sync/background_sync.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "pipeline/run/console.h"

namespace trainyard {

using namespace std::chrono_literals;

BackgroundSync::BackgroundSync(std::string label, Seconds period, remote::Watch& watch, Round round)
    : label_(std::move(label)),
      period_(period),
      watch_(watch),
      round_(std::move(round)),
      thread_([this] { run(); }) {}

BackgroundSync::~BackgroundSync() {
  const std::scoped_lock lock(guard_);
  watch_.is_cancelled = true;
  changed_.notify_all();
}

void BackgroundSync::run() {
  constexpr Seconds kLongestPause = 60s;
  std::unique_lock lock(guard_);
  for (Seconds pause = period_; !has_ended_ && !watch_.is_cancelled;) {
    const bool is_last = wants_last_;
    lock.unlock();
    try {
      round_(is_last);
      lock.lock();
      if (std::exchange(failure_, std::nullopt)) spdlog::info("{}: up to date again", label_);
      has_ended_ = is_last;
      pause = period_;
    } catch (const std::exception& error) {
      lock.lock();
      note_failure(error, is_last);
      pause = is_last ? 1s : std::min(2 * pause, kLongestPause);
    }
    changed_.notify_all();
    changed_.wait_for(lock, pause,
                      [&] { return has_ended_ || wants_last_ != is_last || watch_.is_cancelled; });
  }
}

// A refusal may pass while training goes on, as when keys are renewed.
void BackgroundSync::note_failure(const std::exception& error, bool is_last) {
  if (watch_.is_cancelled) return;
  const bool is_conflict = dynamic_cast<const Conflict*>(&error) != nullptr;
  if (is_conflict && !is_last) spdlog::warn("{}: {}", label_, error.what());
  if (!is_conflict && !is_last && !failure_)
    spdlog::warn("{}: {}; work goes on, and what is missed will be sent later", label_,
                 error.what());
  failure_ = error.what();
  has_ended_ = is_conflict || (is_last && dynamic_cast<const remote::Refusal*>(&error) != nullptr);
  if (is_last && !last_fails_since_) last_fails_since_ = Clock::now();
}

std::optional<std::string> BackgroundSync::finish(Seconds failing, Seconds silent) {
  const Clock::time_point start = Clock::now();
  std::unique_lock lock(guard_);
  wants_last_ = true;
  changed_.notify_all();
  for (bool has_told = false; !changed_.wait_for(lock, 50ms, [&] { return has_ended_; });) {
    const Clock::time_point now = Clock::now();
    if (now - start > 2s && !std::exchange(has_told, true))
      spdlog::info("{}: waiting for the last upload", label_);
    if (now - std::max(start, watch_.last_success.load()) > silent ||
        (last_fails_since_ && now - *last_fails_since_ >= failing)) {
      watch_.is_cancelled = true;
      return failure_.value_or("the server does not answer");
    }
  }
  return failure_;
}

void insist(const std::string& label, Seconds patience, const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  for (bool has_told = false;; std::this_thread::sleep_for(1s)) {
    try {
      return work();
    } catch (const remote::NetworkFailure& failure) {
      if (std::chrono::steady_clock::now() - start >= patience) {
        throw std::runtime_error(fmt::format(
            "{} is out of reach ({}), and may hold work that this machine lacks, so nothing has "
            "been started. Try again later, or go without it by --set run.mirror=",
            label, failure.what()));
      }
      if (!std::exchange(has_told, true))
        spdlog::warn("{} is out of reach ({}); trying for up to {}", label, failure.what(),
                     clock_time(patience.count()));
    }
  }
}

}  // namespace trainyard
