#pragma once

#include "pipeline/report/run_result.h"

namespace trainyard::report {

struct Gathered {
  std::string title;
  std::string metric = "validation.bits_per_byte";  // the sweep's, if there is one
  bool has_sweep = false;
  Json edges = Json::object();  // of its ranges; see SweepFacts
  std::vector<RunResult> runs;
};

// How much is read of each trial.
enum class Detail : std::uint8_t { kProgress, kSettings };

// From runs, sweeps, the output of `evaluate --model`, and folders that hold those. A trial that
// several sweep folders list counts once, where it has got furthest.
Gathered gather(const std::vector<std::filesystem::path>& folders,
                Detail detail = Detail::kSettings);

}  // namespace trainyard::report
