#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "pipeline/checkpoint/progress.h"
#include "pipeline/config/config.h"

namespace trainyard {

struct Epoch {
  std::int64_t samples = 0;
  std::int64_t context = 0;  // the tokens of each
};

// The samples and the learning rate of each step. Steps count from 1.
class Schedule {
 public:
  // Each position of one run gives the same schedule.
  Schedule(const Config& config, Epoch epoch, Position start);

  [[nodiscard]] std::int64_t total_steps() const { return total_steps_; }
  [[nodiscard]] std::int64_t total_samples() const { return total_samples_; }
  [[nodiscard]] std::int64_t warmup_steps() const { return warmup_steps_; }
  // The last batch of a length in epochs or tokens may be short.
  [[nodiscard]] std::int64_t rows_after(Position position) const;
  [[nodiscard]] double learning_rate(std::int64_t step) const;
  // wsd's last step at the peak, from which a longer run can branch.
  [[nodiscard]] std::optional<std::int64_t> last_step_before_decay() const;

 private:
  std::int64_t batch_size_;
  std::int64_t total_steps_ = 0;
  std::int64_t total_samples_ = 0;
  std::int64_t warmup_steps_ = 0;
  std::int64_t decay_after_ = 0;
  std::string shape_;
  double peak_;
  double floor_ratio_;
};

// Refuses a train.from that leaves no step to take.
void check_ends_after(const Schedule& schedule, Position source, const Config& config);

}  // namespace trainyard
