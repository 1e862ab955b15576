#pragma once

#include "pipeline/checkup/facts.h"

namespace trainyard::checkup {

enum class Health : std::uint8_t { kOk, kWarning, kFailed };

struct Finding {
  std::string check;
  Health health = Health::kOk;
  std::string found;
  // What to do, by Place. One that is empty is the same as the first.
  std::array<std::string, 3> fixes;
};

struct Diagnosis {
  explicit Diagnosis(const Facts& facts);

  [[nodiscard]] Health worst() const;
  [[nodiscard]] Json json() const;
  [[nodiscard]] std::string text() const;

  Place place;
  std::vector<Finding> findings;
};

}  // namespace trainyard::checkup
