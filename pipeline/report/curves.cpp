#include "pipeline/report/curves.h"

#include <fmt/format.h>

#include <array>

#include "pipeline/run/metrics_log.h"

namespace trainyard::report {
namespace {

using CurveRow = std::array<double, 4>;

// More digits would only make the page larger.
double shortened(double value) {
  return std::strtod(fmt::format("{:.5g}", value).c_str(), nullptr);
}

Json thinned(const std::vector<CurveRow>& rows, std::size_t points) {
  Json kept = Json::array();
  const std::size_t stride = (rows.size() + points - 1) / points;
  for (std::size_t first = 0; first < rows.size(); first += stride) {
    const std::size_t end = std::min(first + stride, rows.size());
    double mean = 0;
    for (std::size_t at = first; at < end; ++at)
      mean += rows[at][3] / static_cast<double>(end - first);
    const CurveRow& last = rows[end - 1];
    kept.push_back(
        {std::llround(last[0]), std::llround(last[1]), shortened(last[2]), shortened(mean)});
  }
  return kept;
}

}  // namespace

Json read_curves(const std::filesystem::path& run_dir, std::size_t points) {
  std::vector<Json> lines = read_metrics(run_dir);
  Json curves = Json::object();
  for (const char* metric :
       {"train.loss", "validation.loss", "validation.bits_per_byte", "train.reward_accuracy",
        "validation.reward_accuracy", "train.reward_margin", "validation.reward_margin", "train.lr",
        "train.grad_norm", "train.tokens_per_s"}) {
    std::vector<CurveRow> rows;
    for (Json& line : lines) {
      if (line.contains(metric) && line[metric].is_number() && line["train.tokens"].is_number() &&
          line["train.seconds"].is_number()) {
        rows.push_back({line["step"], line["train.tokens"], line["train.seconds"], line[metric]});
      }
    }
    if (!rows.empty()) curves[metric] = thinned(rows, points);
  }
  return curves;
}

}  // namespace trainyard::report
