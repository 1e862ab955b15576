#pragma once

#include "pipeline/config/config.h"
#include "pipeline/config/nightly_settings.h"
#include "pipeline/nightly/baseline.h"

namespace trainyard::nightly {

// Sets the record's checks, and its baseline for each score and gated metric.
void judge(Record& record, const ItemResults& items, const Baseline& baseline,
           const NightlySettings& settings);

// By how much of `baseline` the value is worse than that; negative if it is better.
double regression(const std::string& metric, double value, double baseline);

// Refuses a gate on a metric that no model can have. Unless it `knows_tasks`, each model is scored
// on its own.
void check_metrics_can_exist(const Config& config, bool knows_tasks);

}  // namespace trainyard::nightly
