#pragma once

#include "models/formats/model_config.h"
#include "pipeline/distributed/machine.h"
#include "pipeline/run/summary.h"

namespace trainyard {

struct Learner;
struct Progress;
class Recorder;

// What rank 0 has found out, and all ranks need.
struct TrainingRequest {
  std::string precision;
  std::int64_t vocabulary = 0;
  std::string train;  // folders of shards
  std::string validation;
  models::ModelFiles start;  // a checkpoint or the pretrained model; empty for random weights
  bool resumes = false;      // it is a checkpoint
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TrainingRequest, precision, vocabulary, train, validation, start,
                                   resumes)

// Rank 0's part, called once all ranks have their weights.
using BeginRecord =
    std::function<Recorder&(const Learner&, const Progress&, std::int64_t total_steps)>;

// Trains, and at the end saves and scores the model. An error ends the job.
Summary execute(const TrainingRequest& request, const Config& config,
                const distributed::Machine& machine, const BeginRecord& begin_record = {});

}  // namespace trainyard
