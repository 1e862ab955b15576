#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace trainyard {

struct LabelledMetrics {
  std::map<std::string, std::string> labels;
  nlohmann::json values;  // by name, such as "validation.loss"
};

// As gauges, such as trainyard_validation_loss.
std::string open_metrics(const std::vector<LabelledMetrics>& all);

}  // namespace trainyard
