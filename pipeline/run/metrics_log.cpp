#include "pipeline/run/metrics_log.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

namespace trainyard {
namespace {

// How many bytes of `text` hold whole lines up to this step; 0 if none does.
std::size_t length_up_to_step(std::string_view text, std::int64_t last_step) {
  // What follows the last line break was torn by a crash.
  for (std::size_t end = text.rfind('\n'); end != std::string_view::npos && end > 0;) {
    const std::size_t before = text.rfind('\n', end - 1);
    const std::string_view line = text.substr(before + 1, end - before - 1);
    nlohmann::json fields = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (fields.is_object() && fields["step"] <= last_step) return end + 1;
    end = before;
  }
  return 0;
}

// It reads from the end, so that a long run resumes as fast as a short one.
void drop_lines_after(const std::filesystem::path& file, std::int64_t last_step) {
  const std::uintmax_t size = std::filesystem::file_size(file);
  for (std::uintmax_t wanted = 1U << 16U;; wanted *= 2) {
    std::string tail(std::min(wanted, size), '\0');
    const std::uintmax_t first = size - tail.size();
    data::File::for_reading(file).read_at(first, std::as_writable_bytes(std::span(tail)));
    if (const std::size_t kept = length_up_to_step(tail, last_step); kept > 0 || first == 0) {
      std::filesystem::resize_file(file, first + kept);
      return;
    }
  }
}

data::File open_after_step(const std::filesystem::path& file, std::int64_t last_step) {
  if (std::filesystem::exists(file)) drop_lines_after(file, last_step);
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

std::vector<nlohmann::json> read_metrics(const std::filesystem::path& run_dir,
                                         std::uintmax_t bytes) {
  std::error_code missing;
  const std::uintmax_t size = std::filesystem::file_size(run_dir / "metrics.jsonl", missing);
  if (missing) return {};
  std::ifstream file(run_dir / "metrics.jsonl");
  file.seekg(static_cast<std::streamoff>(size - std::min(size, bytes)));
  std::vector<nlohmann::json> lines;
  for (std::string line; std::getline(file, line);) {
    nlohmann::json fields = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (fields.is_object() && fields["step"].is_number_integer())
      lines.push_back(std::move(fields));
  }
  return lines;
}

}  // namespace trainyard
