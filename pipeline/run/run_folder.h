#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "data/storage/file_lock.h"

namespace trainyard {

constexpr const char* kManifestFile = "manifest.json";

struct Manifest {
  // All that decides the weights, by config key: result settings, and fingerprints for inputs.
  nlohmann::json identity;
  nlohmann::json token_hashes;  // by split
  std::string folder;           // where the run lay when config.toml was written
  std::string from;             // train.from at that time
  std::string pretrained;       // and model.pretrained
  nlohmann::json launch;        // versions, hardware and placement of the latest launch
  int first_processes = 1;      // what --batch-size-per-gpu is multiplied by
  std::string job;              // that started the run, if its launcher named one
  bool joins_pieces = false;    // see data::Tokenizer::keeps_pieces_apart
  int example_encoding = 1;     // see data::kExampleEncoding
  nlohmann::json sources = nlohmann::json::object();  // the versions of remote data, by URL
  std::string id;              // random; it tells this run's copies from those of another
  std::int64_t created = 0;    // in seconds since 1970
  nlohmann::json first_start;  // see provenance_of
  nlohmann::json latest_start;
  std::int64_t total_steps = 0;  // 0 until training has begun
};

// Throws data::DamagedFile, with `place` for the file's name.
Manifest parse_manifest(const std::string& text, const std::string& place);

// Missing, or with nothing in it that results could overwrite or be mixed up with.
bool is_unused(const std::filesystem::path& folder);

class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path config_file() const { return path_ / "config.toml"; }
  [[nodiscard]] std::filesystem::path tokenizer() const { return path_ / "tokenizer"; }
  [[nodiscard]] std::filesystem::path log_file() const { return path_ / "train.log"; }
  [[nodiscard]] std::filesystem::path checkpoints() const { return path_ / "checkpoints"; }
  [[nodiscard]] std::filesystem::path model() const { return path_ / "model"; }
  [[nodiscard]] std::filesystem::path best() const { return path_ / "best"; }

  [[nodiscard]] bool holds_run() const;
  // Empty if a run can start here. A place that holds anything else is refused.
  [[nodiscard]] std::optional<Manifest> read_manifest() const;
  void write_manifest(const Manifest& manifest) const;
  // Where a stored path leads if what it names has moved together with this folder.
  [[nodiscard]] std::filesystem::path moved_along(const std::filesystem::path& stored,
                                                  const Manifest& manifest) const;

  // Creates the folder and keeps other processes out for as long as this object lives.
  void lock();
  // Throws if the folder that this object has locked is no longer at its path.
  void check_is_in_place() const;
  // Checks that first, and again if `write` fails, since a move would then be the cause.
  void while_in_place(const std::function<void()>& write) const;
  [[nodiscard]] bool is_in_use() const { return data::FileLock::is_taken(path_ / ".lock"); }
  // To <name>.old-1, -2 and so on. It gives up the lock.
  std::filesystem::path move_aside();

 private:
  std::filesystem::path path_;
  std::optional<data::FileLock> lock_;
};

}  // namespace trainyard
