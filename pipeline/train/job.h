#pragma once

#include "data/loader.h"
#include "pipeline/run/stop_request.h"
#include "pipeline/train/energy_meter.h"
#include "pipeline/train/recorder.h"

namespace trainyard {

// What one launch of training works on.
struct TrainingJob {
  const Config& config;
  const data::Dataset& train;
  const data::Dataset& validation;
  const StopRequest& stop;
  const EnergyMeter& energy;
  Recorder* recorder;  // null on all ranks but 0
};

}  // namespace trainyard
