#include "pipeline/distributed/watchdog.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "pipeline/distributed/network.h"
#include "pipeline/run/provenance.h"

namespace trainyard::distributed {
namespace {

using namespace std::chrono_literals;

// Once a connection has broken, a rank that is silent for so long is the cause.
constexpr std::int64_t kTicksToBlame = 15;
// Before a rank ends, and the store perhaps with it, the others get to read the verdict.
constexpr std::int64_t kTicksToSpread = 3;

}  // namespace

Watchdog::Watchdog(const Membership& member, std::chrono::duration<double> timeout,
                   std::function<void(const Verdict&)> on_verdict)
    : member_(member),
      timeout_(timeout),
      tick_(std::max(200ms, member.size * 5ms)),  // the store answers size² reads a tick
      on_verdict_(std::move(on_verdict)),
      store_(member, timeout),
      peers_(member.size),
      exchanging_([this] {
        try {
          exchange_signs_of_life();
        } catch (const std::exception&) {
          report_broken_link("the store is gone");
        }
      }),
      judging_([this] { judge(); }) {}

Watchdog::~Watchdog() {
  const std::scoped_lock lock(mutex_);
  ending_ = true;
  ending_changed_.notify_all();
}

Activity Watchdog::change_to(Activity activity) {
  ++progress_;
  return activity_.exchange(activity);
}

void Watchdog::report(Verdict verdict) {
  const std::scoped_lock lock(mutex_);
  if (!verdict_) verdict_ = std::move(verdict);
}

void Watchdog::report_broken_link(const std::string& symptom) {
  const std::scoped_lock lock(mutex_);
  if (!broken_link_) broken_link_ = symptom;
}

void Watchdog::exchange_signs_of_life() {
  std::vector<std::string> keys;
  for (int rank = 0; rank < member_.size; ++rank) {
    store_.replace(keys.emplace_back(fmt::format("alive/{}", rank)), "", "0 0 0");
  }
  const std::string host = host_name();
  std::unique_lock lock(mutex_);
  for (std::int64_t beat = 1;; ++beat) {
    std::optional<Verdict> verdict = verdict_;
    lock.unlock();
    const Activity activity = activity_;
    if (activity == Activity::kUnhurried) ++progress_;
    store_.set(keys[member_.rank], fmt::format("{} {} {} {}", beat, progress_.load(),
                                               static_cast<int>(activity), host));
    verdict = verdict ? post_verdict(store_, *verdict) : posted_verdict(store_);
    const std::vector<std::string> signs = store_.get(keys);
    lock.lock();
    if (verdict) verdict_ = verdict;
    take_in(signs);
    if (!sleep_a_tick(lock)) return;
  }
}

void Watchdog::take_in(const std::vector<std::string>& signs) {
  for (std::size_t rank = 0; rank < peers_.size(); ++rank) {
    Peer now;
    int activity = 0;
    std::istringstream(signs[rank]) >> now.beat >> now.progress >> activity >> now.host;
    now.activity = static_cast<Activity>(activity);
    if (now.progress != peers_[rank].progress) idle_ticks_ = 0;
    if (now.beat != peers_[rank].beat) peers_[rank] = now;
  }
}

void Watchdog::judge() {
  std::unique_lock lock(mutex_);
  while (!verdict_) {
    if (!sleep_a_tick(lock)) return;
    for (Peer& peer : peers_) ++peer.silent_ticks;
    ++idle_ticks_;
    if (broken_link_) ++broken_ticks_;
    if (const std::optional<std::string> fault = find_fault(); fault && !verdict_) {
      verdict_ = {Verdict::Kind::kLost, *fault};
    }
  }
  for (std::int64_t tick = 0; tick < kTicksToSpread; ++tick) sleep_a_tick(lock);
  const Verdict verdict = *verdict_;
  lock.unlock();
  on_verdict_(verdict);
}

std::optional<std::string> Watchdog::find_fault() const {
  const std::int64_t allowed = ticks_in(timeout_);
  const std::int64_t limit = broken_link_ ? std::min(allowed, kTicksToBlame) : allowed;
  const auto is_silent = [&](const Peer& peer) { return peer.silent_ticks > limit; };
  const std::string how_long = limit == allowed
                                   ? fmt::format(" for {:.0f} s (run.timeout)", timeout_.count())
                                   : " since a connection broke";

  // A rank that does not hear even itself cannot tell who else lives.
  const bool cut_off = peers_[member_.rank].silent_ticks > limit / 2;
  if (std::ranges::any_of(peers_, is_silent)) {
    if (cut_off) {
      return fmt::format("rank {} has had no answer from {} at {}:{}{}", member_.rank,
                         member_.launcher_serves_store ? "the launcher" : "rank 0", member_.address,
                         member_.port, how_long);
    }
    return fmt::format("no sign of life from {}{}", names_of(is_silent), how_long);
  }
  if (broken_ticks_ > 2 * kTicksToBlame) {
    return fmt::format("rank {} lost its connection to the others: {}", member_.rank,
                       *broken_link_);
  }
  // A little later, so that a silent rank is named first.
  if (idle_ticks_ <= allowed + (2 * kTicksToSpread)) return std::nullopt;
  const std::string late =
      names_of([](const Peer& peer) { return peer.activity == Activity::kComputing; });
  return fmt::format(
      "no progress for {:.0f} s, {}; if a step takes that long, raise run.timeout",
      timeout_.count(),
      late.empty() ? "with all ranks waiting for their GPUs or the network" : "stuck in " + late);
}

std::string Watchdog::names_of(const std::function<bool(const Peer&)>& chosen) const {
  std::vector<std::string> names;
  for (std::size_t rank = 0; rank < peers_.size(); ++rank) {
    const Peer& peer = peers_[rank];
    if (!chosen(peer)) continue;
    names.push_back(
        fmt::format("rank {} {}", rank, peer.host.empty() ? "(never joined)" : "on " + peer.host));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

std::int64_t Watchdog::ticks_in(std::chrono::duration<double> time) const {
  return std::max<std::int64_t>(std::llround(time / tick_), 2 * kTicksToSpread);
}

bool Watchdog::sleep_a_tick(std::unique_lock<std::mutex>& lock) {
  return !ending_changed_.wait_for(lock, tick_, [this] { return ending_; });
}

}  // namespace trainyard::distributed
