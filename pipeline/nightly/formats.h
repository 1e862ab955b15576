#pragma once

#include "pipeline/nightly/history.h"
#include "pipeline/nightly/nightly_folder.h"

// All but the page and the CSV show the latest firing alone. docs/nightly.md describes each.
namespace trainyard::nightly {

Json as_json(const NightlyFolder& folder, const std::vector<Record>& latest);
std::string as_text(const std::vector<Record>& firing);
// `format` is one that `report --format` takes.
std::string spelled(const NightlyFolder& folder, const History& history, const std::string& format);
// junit.xml, metrics.txt, summary.md and report.html.
void write_files(const NightlyFolder& folder, const History& history,
                 const std::filesystem::path& out);

std::string failure_message(const NightlyFolder& folder, const std::vector<Record>& latest);
Json webhook_body(const NightlyFolder& folder, const std::vector<Record>& latest);

}  // namespace trainyard::nightly
