#pragma once

#include <cstdint>

#include "models/language_model.h"

namespace trainyard {

// Throws std::invalid_argument if weights, gradients and AdamW's moments alone exceed the device.
void check_state_fits(const models::LanguageModel& model, const models::Placement& placement);

// The fewest equal micro-batches whose activations, by an estimate on the high side, fit the free
// memory of the GPU. On a CPU it depends on the shape alone, so that a run repeats.
std::int64_t choose_micro_batch_size(const models::LanguageModel& model, std::int64_t batch_size);

}  // namespace trainyard
