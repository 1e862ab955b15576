#pragma once

#include "pipeline/distributed/machine.h"

namespace trainyard {

struct GenerationWorkload {
  std::int64_t sequences = 1;
  std::int64_t prompt_tokens = 128;
  std::int64_t new_tokens = 128;
};

// Times greedy generation after random prompts; docs/generation.md defines the fields.
Json benchmark_generation(const Config& config, const distributed::Machine& machine,
                          const GenerationWorkload& workload, bool dry_run);

}  // namespace trainyard
