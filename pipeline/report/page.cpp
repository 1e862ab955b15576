#include <algorithm>

#include "pipeline/report/curves.h"
#include "pipeline/report/formats.h"
#include "pipeline/report/html.h"
#include "pipeline/report/table.h"

namespace trainyard::report {
namespace {

// These keep the page of a large sweep at a few megabytes.
constexpr std::size_t kMostRunsWithCurves = 250;
constexpr std::size_t kPointsPerMetric = 15'000;
constexpr std::size_t kSampleBytes = 2000;

Json page_data(const Ranking& ranking) {
  Json page = as_json(ranking);
  page.update({{"title", ranking.title},
               {"keys", ranking.keys},
               {"differing", ranking.differing},
               {"higherIsBetter", higher_is_better(ranking.metric)}});
  const std::size_t detailed = std::min(ranking.runs.size(), kMostRunsWithCurves);
  for (std::size_t index = 0; index < detailed; ++index) {
    const RunResult& run = ranking.runs[index];
    Json& trial = page["trials"][index];
    trial["curves"] =
        read_curves(run.folder, std::min<std::size_t>(1000, kPointsPerMetric / detailed));
    for (const std::string& key : ranking.differing) trial["differing"][key] = value_of(run, key);
    if (run.samples.empty() || !run.samples[0].is_object()) continue;
    for (const char* part : {"prompt", "text"}) {
      trial["sample"][part] =
          exact_text(run.samples[0].value(part, Json())).substr(0, kSampleBytes);
    }
  }
  for (std::size_t index = 0; index < ranking.runs.size(); ++index) {
    page["trials"][index].erase("dir");  // the page gets passed around
    page["trials"][index]["number"] = ranking.runs[index].number;
  }
  if (ranking.runs.size() == 1) page["settings"] = ranking.runs[0].settings;
  return page;
}

}  // namespace

std::string as_html(const Ranking& ranking) { return html_page(Page::kRuns, page_data(ranking)); }

}  // namespace trainyard::report
