#pragma once

#include "data/hub/client.h"

namespace trainyard::hub {

// Whether it has the form "name" or "org/name", with an optional "@revision".
bool is_hub_name(const std::string& text);
// The model whose revision this folder of the cache holds; empty for any other folder.
std::string name_of_snapshot(const std::filesystem::path& folder);

// One revision of a model in the cache that huggingface_hub keeps, filled as files are asked for.
// With HF_HUB_OFFLINE, or when the hub cannot be reached, it has what the cache has.
class Repository {
 public:
  Repository(const std::string& name, Progress progress);

  // False if the revision has no such file.
  bool fetch(const std::string& file);
  // Makes the revision's name stand for what has been fetched, also offline.
  void remember() const;
  [[nodiscard]] std::filesystem::path folder() const { return cache_ / "snapshots" / commit_; }
  [[nodiscard]] bool is_offline() const { return offline_; }

 private:
  void find_commit();
  void go_offline(const std::exception& cause);
  [[nodiscard]] std::string path_of(const std::string& file, const std::string& revision) const;
  void store(const RemoteFile& source, const std::string& file) const;

  std::string model_;
  std::string revision_;
  Progress progress_;
  Client client_;
  std::filesystem::path cache_;  // of this model
  std::string commit_;
  bool offline_;
  bool was_fetched_ = false;  // this commit has a reference, which is written after its files
};

}  // namespace trainyard::hub
