#include "pipeline/run/metrics_log.h"

#include <fstream>
#include <nlohmann/json.hpp>

namespace trainyard {
namespace {

data::File open_after_step(const std::filesystem::path& file, std::int64_t last_step) {
  if (std::ifstream lines{file}) {
    std::uintmax_t position = 0;
    std::uintmax_t kept = 0;
    // A line that ends the file without a line break was torn by a crash.
    for (std::string line; std::getline(lines, line) && !lines.eof();) {
      position += line.size() + 1;
      nlohmann::json fields = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
      if (!fields.is_object()) continue;
      if (fields["step"] > last_step) break;
      kept = position;
    }
    std::filesystem::resize_file(file, kept);
  }
  return data::File::for_appending(file);
}

}  // namespace

MetricsLog::MetricsLog(const std::filesystem::path& run_dir, std::int64_t last_step)
    : lines_(open_after_step(run_dir / "metrics.jsonl", last_step)),
      events_(run_dir / "tensorboard", last_step + 1) {}

void MetricsLog::write(std::int64_t step, const nlohmann::json& metrics) {
  nlohmann::json line = metrics;
  line["step"] = step;
  lines_.append(line.dump() + "\n");
  events_.write(step, metrics);
}

}  // namespace trainyard
