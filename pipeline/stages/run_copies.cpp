#include "pipeline/stages/run_copies.h"

#include <spdlog/spdlog.h>

#include "pipeline/checkpoint/folders.h"
#include "pipeline/stages/identity.h"

namespace trainyard {
namespace {

// Before anything is fetched. The data is compared later, as for any run.
void check_settings(const Config& config, const Manifest& mirrored, const std::string& url) {
  Json settings = config.values(Effect::kResult);
  settings.erase(config.model.size.key);
  const std::vector<Change> changes = changes_between(config, mirrored.identity, settings);
  if (changes.empty()) return;
  throw remote::Refusal(
      fmt::format("{} holds a run that was trained with different settings:{}\nPass --name NAME to "
                  "start a new run beside it.",
                  url, listed(changes)));
}

}  // namespace

RunCopies::RunCopies(const Config& config)
    : config_(config), run_(config.run_dir()), copies_(config, config.run_mirror()) {}

void RunCopies::with_mirror(bool restart, const std::function<void(RunMirror&)>& use) const {
  const bool has_work =
      CheckpointFolders(run_.checkpoints()).newest() || std::filesystem::exists(run_.model());
  copies_.pull_first(has_work && !restart, [&] {
    RunMirror mirror(copies_.url(), run_.path());
    const std::optional<Manifest> mirrored = mirror.look();
    if (!mirrored) return;
    if (restart)
      throw remote::Refusal(
          copies_.url() +
          " holds a run, which --restart would overwrite; delete it there, or pass --name NAME");
    mirror.check_is_same_run();
    if (!run_.holds_run()) check_settings(config_, *mirrored, copies_.url());
    if (*config_.optimizer.schedule == "wsd") mirror.expect_pinned_checkpoint();
    use(mirror);
  });
}

std::string RunCopies::plan(bool restart) const {
  std::string lead;
  with_mirror(restart, [&](const RunMirror& mirror) { lead = mirror.lead(); });
  return lead;
}

void RunCopies::restore(bool restart) {
  with_mirror(restart, [&](RunMirror& mirror) {
    const std::string lead = mirror.lead();
    if (!lead.empty()) spdlog::info("mirror: fetching {}", lead);
    if (!lead.empty() || !run_.holds_run()) mirror.pull(RunMirror::Parts::kAll);
    has_compared_ = true;
  });
}

void RunCopies::start() {
  if (copies_.has_started()) return;
  if (!copies_.url().empty()) mirror_.emplace(copies_.url(), run_.path(), copies_.mirror_watch());
  if (mirror_ && has_compared_) mirror_->expect_no_newer_checkpoint();
  if (copies_.mlflow() != nullptr) mlflow_.emplace(*copies_.mlflow(), run_.path());
  copies_.start(
      [this](bool is_last) {
        const std::string stamp = mirror_.value().local_stamp();
        if (is_last || stamp != pushed_) mirror_.value().push(*config_.checkpoint.keep);
        pushed_ = stamp;
      },
      [this](bool is_last) {
        is_last ? mlflow_.value().send_all() : mlflow_.value().send_progress();
      });
}

std::optional<std::string> RunCopies::finish() {
  if (copies_.url().empty() && copies_.mlflow() == nullptr) return std::nullopt;
  if (!copies_.has_started() && !run_.is_in_use()) start();
  return copies_.finish();
}

void RunCopies::finish_in_a_hurry() {
  if (const std::optional<std::string> failure = copies_.finish(/*is_in_a_hurry=*/true))
    spdlog::warn("{}", *failure);
}

}  // namespace trainyard
