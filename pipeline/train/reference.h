#pragma once

#include "pipeline/train/learner.h"

// DPO's reference is the model at step 0. All that the loss needs of it is one number a pair.
namespace trainyard {

struct PairSplits {
  data::Dataset& train;
  data::Dataset& validation;
};

// Gives each pair its number, and returns them all for the checkpoints to keep. They come from
// `checkpoint` unless that is empty, and else from the model as it is. All ranks call it.
Json set_reference(const PairSplits& splits, const Learner& learner,
                   const std::filesystem::path& checkpoint);

}  // namespace trainyard
