#pragma once

#include <cstdint>
#include <vector>

namespace trainyard::ops {

// The ways to a longer context than the model was pretrained on, by transformers' rope_type.
enum class RopeScaling : std::uint8_t {
  kNone,
  kLinear,    // divides all frequencies by `factor`
  kLlama3,    // divides the slow ones, keeps the fast ones, and blends between
  kYarn,      // the same, with another blend
  kLongRope,  // divides each by its own factor, which depends on the sequence's length
};

struct RopeSpec {
  double theta = 10000;
  double rotary_fraction = 1;  // of each head; the rest does not turn
  RopeScaling scaling = RopeScaling::kNone;
  double factor = 1;
  std::int64_t original_context = 0;
  // Llama 3 and YaRN: a frequency is slow or fast by its turns in the original context.
  double slow_turns = 0;
  double fast_turns = 0;
  bool truncates = true;        // YaRN: the blend starts and ends on whole pairs
  double attention_factor = 1;  // YaRN and LongRoPE: multiplies cos and sin
  // LongRoPE: for each pair, in sequences up to the original context and in longer ones.
  std::vector<double> short_factors;
  std::vector<double> long_factors;

  [[nodiscard]] std::int64_t rotary_width(std::int64_t head_width) const {
    return static_cast<std::int64_t>(static_cast<double>(head_width) * rotary_fraction);
  }
  bool operator==(const RopeSpec&) const = default;
};

}  // namespace trainyard::ops
