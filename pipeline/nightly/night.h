#pragma once

#include <deque>

#include "pipeline/nightly/baseline.h"
#include "pipeline/nightly/entry.h"
#include "pipeline/nightly/history.h"
#include "pipeline/nightly/nightly_copy.h"

namespace trainyard::nightly {

// One firing. Nothing is written before run(), and the history only once all models are done.
class Night {
 public:
  Night(Invocation invocation, std::optional<std::string> name, bool accept);

  [[nodiscard]] Json describe_plan() const;
  // The history with tonight in it. Throws Stopped.
  History run();
  // After run(), also if that was stopped. Returns the error if the mirror is incomplete.
  std::optional<std::string> finish_copy() { return copy_.push(kept_nights_); }

 private:
  [[nodiscard]] std::filesystem::path baseline_file() const;
  [[nodiscard]] std::string name(const Notes& notes, const History& history) const;
  std::vector<Record> examine_all(Notes& notes);
  [[nodiscard]] Baseline baseline_of(const std::string& model, const History& history,
                                     const BaselineFile& accepted) const;
  void conclude(Record& record, const Entry& entry, History& history, BaselineFile& accepted) const;
  void remove_unneeded(const History& history, const BaselineFile& accepted);

  Invocation invocation_;
  const NightlySettings& settings_;
  std::optional<std::string> given_name_;
  std::string date_;  // of the firing, which may then wait for another until tomorrow
  bool accept_;
  NightlyFolder folder_;
  std::deque<Entry> entries_;
  std::optional<std::set<std::string>> kept_nights_;  // whose runs stay
  NightlyCopy copy_;
};

}  // namespace trainyard::nightly
