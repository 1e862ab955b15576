#pragma once

#include <functional>
#include <list>

#include "data/storage/file_lock.h"
#include "pipeline/run/child_process.h"
#include "pipeline/sweep/agenda.h"
#include "pipeline/sweep/slots.h"

namespace trainyard::sweep {

// Runs an agenda's trials as child processes, each in a slot.
class Pool {
 public:
  // `extend` is called when a slot would stand idle, and says whether it has added to the agenda.
  Pool(const Trials& trials, Agenda& agenda, std::vector<Slot> slots, std::function<bool()> extend);

  // Until nothing is left, a stop is asked for, or a trial fails under sweep.fail_fast. True if
  // every trial has come to its end, or has been pruned.
  bool run();

 private:
  struct Launch {
    Launch(Task task, Slot slot, data::FileLock lock)
        : task(task), slot(std::move(slot)), lock(std::move(lock)) {}

    Task task;
    Slot slot;
    data::FileLock lock;  // keeps other sweeps on this folder away from the trial
    std::optional<ChildProcess> process;
  };

  void fill_slots();
  void start(Launch& launch) const;
  // True if some trial has ended.
  bool collect();
  void judge(const Launch& launch);
  void retry_or_fail(const Launch& launch, const std::string& reason);
  void stop_all(const std::string& reason);
  void show_table() const;

  const Trials& trials_;
  const Config& config_;
  Agenda& agenda_;
  std::function<bool()> extend_;
  SweepFolder folder_;
  std::vector<Slot> free_slots_;
  std::list<Launch> running_;
  std::map<std::string, std::int64_t> crashes_;  // by id
  bool stopping_ = false;
};

}  // namespace trainyard::sweep
