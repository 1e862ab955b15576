#pragma once

#include "pipeline/config/config.h"
#include "pipeline/run/run_folder.h"
#include "pipeline/sync/mirror.h"

namespace trainyard {

// A run folder's copy in S3. Calls throw remote::NetworkFailure or remote::Refusal.
class RunMirror {
 public:
  enum class Parts : std::uint8_t {
    kResults,  // what a report reads
    kAll,      // and the newest checkpoint, or a finished run's model
  };

  RunMirror(const std::string& url, const std::filesystem::path& folder,
            remote::Watch* watch = nullptr);

  [[nodiscard]] const std::string& url() const { return mirror_.url(); }

  // The manifest of the run that the mirror holds, if any. It refuses other files than a run's.
  std::optional<Manifest> look();
  // The next three come after that. The first refuses another run than the local one.
  void check_is_same_run() const;
  // The URL of the checkpoint or model with which the mirror is ahead; empty if it is not.
  [[nodiscard]] std::string lead() const;
  // It locks the local folder meanwhile.
  void pull(Parts parts);

  // Differs once the local folder has a new checkpoint, model or status.
  [[nodiscard]] std::string local_stamp() const;
  // The caller holds the local folder's lock. Without `keep`, no checkpoint is deleted.
  void push(std::optional<std::int64_t> keep);
  // Makes pull() take all checkpoints, as one of them is never to be rotated away.
  void expect_pinned_checkpoint() { has_pinned_ = true; }
  // After pull() has had its chance, a newer checkpoint in the mirror can only be a damaged one.
  void expect_no_newer_checkpoint() { may_be_ahead_ = false; }

 private:
  // Of the whole ones in that folder of the mirror, the newest first.
  [[nodiscard]] std::vector<std::string> steps_in(const std::string& folder) const;
  [[nodiscard]] bool has_newer_checkpoint() const;
  void pull_checkpoints() const;
  void push_best();
  void prune(std::int64_t keep);

  RunFolder run_;
  Mirror mirror_;
  std::optional<Manifest> manifest_;  // the mirror's
  bool is_finished_ = false;          // there, with its model
  bool has_pinned_ = false;
  bool may_be_ahead_ = true;
  bool has_pushed_ = false;
};

}  // namespace trainyard
