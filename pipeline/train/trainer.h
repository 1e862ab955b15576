#pragma once

#include "pipeline/hardware/machine.h"
#include "pipeline/run/summary.h"
#include "pipeline/train/recorder.h"

namespace trainyard {

// What the leader has found out, and all ranks need.
struct TrainingOrder {
  std::string precision;
  std::int64_t vocabulary = 0;
  std::string train;  // folders of shards
  std::string validation;
  std::string checkpoint;  // empty at the start
  std::string pretrained;  // its folder, at the start
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrainingOrder, precision, vocabulary, train, validation,
                                   checkpoint, pretrained)

// The leader's part, called once all ranks have their weights.
using BeginRecord = std::function<Recorder&(const Learner&, const Progress&)>;

// Trains, and at the end saves and scores the model. An error ends the job.
Summary carry_out(const TrainingOrder& order, const Config& config,
                  const hardware::Machine& machine, const BeginRecord& begin_record = {});

}  // namespace trainyard
