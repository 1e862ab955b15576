#include "pipeline/train/reference.h"

#include <spdlog/spdlog.h>

#include "data/text/plural.h"
#include "pipeline/checkpoint/checkpoint.h"
#include "pipeline/evaluate/preferences.h"
#include "pipeline/run/console.h"
#include "pipeline/run/stop_request.h"

namespace trainyard {
namespace {

Json score_reference(const PairSplits& splits, const Learner& learner) {
  distributed::Group& group = learner.parallel->group();
  spdlog::info("train: scoring {} with the starting model, which is DPO's reference",
               data::counted(splits.train.count() + splits.validation.count(), "pair"));
  const auto targets =
      static_cast<double>(splits.train.target_count() + splits.validation.target_count());
  ProgressBar bar("reference", 0, targets);
  double done = 0;
  const auto log_odds_of = [&](const data::Dataset& pairs) {
    return score_pairs(learner.model, pairs, learner.scoring_tokens(), group,
                       std::numeric_limits<std::int64_t>::max(),
                       [&](std::int64_t own) {
                         // There is nothing to save yet. A time limit waits, so that runs advance.
                         if (stop_signal() != 0)
                           group.end({distributed::Verdict::Kind::kStopped,
                                      StopRequest::name_of(stop_signal())});
                         done = std::min(targets, done + static_cast<double>(own * group.size()));
                         bar.update(done, short_count(done) + " tokens");
                       })
        .log_odds;
  };
  Json reference{{"train", log_odds_of(splits.train)}};
  reference["validation"] = log_odds_of(splits.validation);
  return reference;
}

}  // namespace

Json set_reference(const PairSplits& splits, const Learner& learner,
                   const std::filesystem::path& checkpoint) {
  Json reference =
      checkpoint.empty() ? score_reference(splits, learner) : read_reference(checkpoint);
  splits.train.set_reference(reference.at("train"));
  splits.validation.set_reference(reference.at("validation"));
  return reference;
}

}  // namespace trainyard
