#include <fmt/format.h>

#include "data/text/regex.h"
#include "pipeline/deploy/project.h"

namespace trainyard::deploy {
namespace {

std::string service_unit(const Project& project) {
  const std::string root = std::filesystem::current_path();
  // This setting takes no quotes.
  if (!data::Regex(R"([^\x00-\x1F]*[^\x00-\x20\\])").matches(root))
    throw std::invalid_argument("a unit cannot hold the name of the working directory; rename it");
  std::string lines;
  if (const Text& user = project.config.deploy.user; user.has_value())
    lines += "User=" + *user + "\n";
  for (const auto& [name, value] : project.environment())
    lines += fmt::format("Environment={}\n", systemd_word(fmt::format("{}={}", name, value)));
  Words words;
  for (const std::string& word : project.command("nightly"))
    words.push_back(systemd_word(words.empty() ? word : data::replace_all(word, "$", "$$")));
  return fmt::format(R"({mark}[Unit]
Description=Trainyard's nightly evaluation of {name}
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=6h
StartLimitBurst=10

[Service]
Type=exec
WorkingDirectory={root}
{lines}# For secrets, such as TRAINYARD_WEBHOOK.
EnvironmentFile=-%E/trainyard/{name}.env
ExecStart={command}
# 75 means saved but unfinished.
SuccessExitStatus=75
RestartForceExitStatus=75
Restart=on-abnormal
RestartSec=1min
KillMode=mixed
TimeoutStopSec=5min
)",
                     fmt::arg("mark", kMark), fmt::arg("name", project.name()),
                     fmt::arg("root", data::replace_all(root, "%", "%%")), fmt::arg("lines", lines),
                     fmt::arg("command", fmt::format("{}", fmt::join(words, " "))));
}

std::string timer_unit(const Project& project) {
  const NightlySettings& nightly = project.config.nightly;
  std::string events;
  for (const std::string& event : (*nightly.schedule).as_calendar_events())
    events += fmt::format("OnCalendar={}{}\n", event,
                          nightly.time_zone.has_value() ? " " + *nightly.time_zone : "");
  return fmt::format(R"({}[Unit]
Description=Starts Trainyard's nightly evaluation of {}

[Timer]
{}Persistent=true

[Install]
WantedBy=timers.target
)",
                     kMark, project.name(), events);
}

}  // namespace

Files systemd_files(Project& project) {
  const std::string unit = project.name() + "-nightly";
  return {{unit + ".service", service_unit(project)}, {unit + ".timer", timer_unit(project)}};
}

}  // namespace trainyard::deploy
