#pragma once

#include "pipeline/report/ranking.h"

// docs/sweeps.md and docs/formats.md describe each.
namespace trainyard::report {

Json as_json(const Ranking& ranking);
std::string as_text(const Ranking& ranking);
std::string as_markdown(const Ranking& ranking);
std::string as_csv(const Ranking& ranking);
std::string as_open_metrics(const Ranking& ranking);
// With labels that GitLab can read, and that stay the same from one pipeline to the next.
std::string as_gitlab_metrics(const Ranking& ranking);
std::string as_junit(const Ranking& ranking);
std::string as_html(const Ranking& ranking);

// report.html, and unless that is a run's folder, results.csv, metrics.txt and best.toml.
void write_files(const Ranking& ranking, const std::filesystem::path& folder);

}  // namespace trainyard::report
