#include "data/loader.h"

#include <algorithm>

#include "data/sample_order.h"

namespace trainyard::data {

Batch::Batch(std::int64_t rows, std::int64_t length)
    : rows(rows), length(length), inputs(rows * length, 0), targets(rows * length, kNoTarget) {}

std::int64_t Batch::target_count() const {
  return std::ssize(targets) - std::ranges::count(targets, kNoTarget);
}

Batch Windows::batch(const std::vector<std::int64_t>& windows) const {
  Batch batch(std::ssize(windows), length_);
  const std::int64_t filled = std::min(length_, stream_->size());
  std::vector<Token> tokens(filled + 1);
  for (std::int64_t row = 0; row < batch.rows; ++row) {
    const std::int64_t first_target = windows[row] * length_;
    const std::int64_t reach_back =
        std::max<std::int64_t>(0, first_target + filled - stream_->size());
    stream_->read(first_target - reach_back - 1, tokens);
    std::copy_n(tokens.begin(), filled, batch.inputs.begin() + (row * length_));
    std::copy(tokens.begin() + 1 + reach_back, tokens.end(),
              batch.targets.begin() + (row * length_) + reach_back);
  }
  return batch;
}

Batch Windows::samples(std::uint64_t seed, std::int64_t first, std::int64_t rows) const {
  std::vector<std::int64_t> windows(rows);
  for (std::int64_t row = 0; row < rows; ++row)
    windows[row] = window_of_sample(seed, count(), first + row);
  return batch(windows);
}

}  // namespace trainyard::data
