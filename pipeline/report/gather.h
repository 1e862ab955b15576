#pragma once

#include "pipeline/report/run_result.h"

namespace trainyard::report {

struct Gathered {
  std::string title;
  std::string metric = "validation.bits_per_byte";  // the sweep's, if there is one
  bool has_sweep = false;
  std::vector<RunResult> runs;
};

// From runs, sweeps, and folders that hold those. A trial that several sweep folders list counts
// once, where it has got furthest.
Gathered gather(const std::vector<std::filesystem::path>& folders);

}  // namespace trainyard::report
