#include "pipeline/nightly/paired_test.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace trainyard::nightly {
namespace {

// With a = atan(t / sqrt(n)), the density is that of cos(a)^(n-1). Integration by parts lowers the
// power by two at a time, down to 0 or 1.
double students_upper_tail(double t, std::int64_t degrees) {
  const double angle = std::atan(t / std::sqrt(static_cast<double>(degrees)));
  const double cosine = std::cos(angle);
  const bool is_odd = degrees % 2 == 1;
  double sum = 0;
  double term = is_odd ? cosine : 1;
  for (std::int64_t power = is_odd ? 1 : 0; power < degrees - 1; power += 2) {
    sum += term;
    term *= cosine * cosine * static_cast<double>(power + 1) / static_cast<double>(power + 2);
  }
  const double between =
      is_odd ? (angle + (std::sin(angle) * sum)) * 2 / std::numbers::pi : std::sin(angle) * sum;
  return std::clamp((1 - between) / 2, 0.0, 1.0);
}

}  // namespace

double p_of_flips(std::int64_t lost, std::int64_t gained) {
  const auto flips = static_cast<double>(lost + gained);
  double log_chance = -flips * std::numbers::ln2;  // that none is gained
  double p = 0;
  for (std::int64_t count = 0; count <= gained; ++count) {
    p += std::exp(log_chance);
    log_chance += std::log((flips - static_cast<double>(count)) / static_cast<double>(count + 1));
  }
  return std::min(p, 1.0);
}

double p_of_losses(const std::vector<double>& losses) {
  const auto count = static_cast<double>(losses.size());
  const double mean = std::reduce(losses.begin(), losses.end()) / count;
  double squares = 0;
  for (const double loss : losses) squares += (loss - mean) * (loss - mean);
  if (squares == 0) return mean > 0 ? 0 : 1;
  return students_upper_tail(mean / std::sqrt(squares / (count - 1) / count),
                             std::ssize(losses) - 1);
}

}  // namespace trainyard::nightly
