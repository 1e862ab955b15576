#include "pipeline/train/disk_space.h"

#include <spdlog/spdlog.h>

#include "models/formats/model_config.h"
#include "pipeline/checkpoint/folders.h"
#include "pipeline/hardware/memory_budget.h"

namespace trainyard {

void warn_of_little_disk(const Config& config, const RunFolder& run,
                         const models::ParameterLayout& layout, std::int64_t steps) {
  const CheckpointSettings& settings = config.checkpoint;
  const std::int64_t kept = *settings.keep + (*config.optimizer.schedule == "wsd" ? 1 : 0);
  const Interval every = *settings.every;
  const auto* interval = std::get_if<std::int64_t>(&every);
  const std::int64_t saves = interval == nullptr ? steps : (steps + *interval - 1) / *interval;
  // A new checkpoint is whole before an old one goes.
  const std::int64_t present =
      std::ssize(CheckpointFolders(run.checkpoints()).steps_newest_first());
  std::int64_t further =
      *settings.keep == 0 ? 0 : std::min(saves, std::max<std::int64_t>(1, kept + 1 - present));
  if (settings.best.has_value())
    further = std::max<std::int64_t>(further, 1) + (std::filesystem::exists(run.best()) ? 0 : 1);

  const auto parameters = static_cast<double>(layout.trainable_count());
  const double checkpoint = 3 * sizeof(float) * parameters;
  const double needed = (static_cast<double>(further) * checkpoint) +
                        (parameters * static_cast<double>(at::elementSize(models::type_of(
                                          models::type_named(*settings.model_dtype)))));
  std::error_code unknown;
  const auto available = static_cast<double>(std::filesystem::space(run.path(), unknown).available);
  if (needed <= available) return;
  spdlog::warn(
      "the run's disk has {:.3g} GiB free, but its checkpoints of {:.3g} GiB each and its model "
      "may "
      "need {:.3g} GiB; free some space, lower checkpoint.keep, or choose another run.dir",
      available / hardware::kGiB, checkpoint / hardware::kGiB, needed / hardware::kGiB);
}

}  // namespace trainyard
