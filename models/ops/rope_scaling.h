#pragma once

#include <cstdint>

namespace trainyard::ops {

// Llama 3's way to a longer context. A frequency that turns under `low` times in the original
// context is divided by `factor`, one that turns over `high` times stays, and those between blend.
struct RopeScaling {
  double factor = 1;
  double low = 1;
  double high = 4;
  std::int64_t original_context = 0;

  bool operator==(const RopeScaling&) const = default;
};

}  // namespace trainyard::ops
