#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "data/remote/bucket.h"
#include "data/remote/url.h"

namespace trainyard {

// The files of a folder as they are at one moment, even if it is then replaced or deleted.
struct OpenFolder {
  // Without files if the folder has gone.
  explicit OpenFolder(const std::filesystem::path& folder);

  [[nodiscard]] std::string text_of(const std::string& name) const;

  std::map<std::string, data::File> files;
};

// A local folder and its copy in S3. Names are relative to both.
//
// A subfolder whose files belong together is pushed as a whole: its last file, .complete, lists the
// others, and without that it does not count.
class Mirror {
 public:
  // With a `watch` it is for the background, where each request is tried more often.
  Mirror(const std::string& url, std::filesystem::path folder, remote::Watch* watch = nullptr);

  [[nodiscard]] const std::string& url() const { return url_; }

  // Lists the copy. The next few go by that listing.
  void look();
  [[nodiscard]] bool has(const std::string& name) const { return listing_.contains(name); }
  [[nodiscard]] bool has_whole(const std::string& folder) const;
  [[nodiscard]] bool is_empty() const;
  // With their folder's name before them. Hidden files are left out.
  [[nodiscard]] std::set<std::string> files_in(const std::string& folder) const;
  [[nodiscard]] std::set<std::string> folders_in(const std::string& folder) const;
  [[nodiscard]] std::string read(const std::string& name) const;
  // Whether both sides have the same file.
  [[nodiscard]] bool is_current(const std::string& name) const;

  // From the first change on, the copy names this object as its writer, and each change throws
  // Conflict if another has taken over.
  void expect_one_writer() { has_one_writer_ = true; }
  // These do nothing if the copy is current, or if the local file is missing.
  void push_file(const std::string& name);
  void push_text(const std::string& name, const std::string& text);
  void push_files_in(const std::string& folder, const std::set<std::string>& but = {});
  void push_whole(const std::string& name, const OpenFolder& folder);
  void remove_file(const std::string& name);
  void remove_folder(const std::string& folder);

  void pull_file(const std::string& name) const;
  // `verify` sees the files before they appear.
  void pull_whole(const std::string& name, const std::filesystem::path& destination,
                  const std::function<void(const std::filesystem::path&)>& verify) const;

 private:
  [[nodiscard]] bool holds(const std::string& name, const std::string& text) const;
  void before_change();

  std::string url_;
  std::filesystem::path folder_;
  std::string prefix_;
  remote::Bucket bucket_;
  remote::Listing listing_;
  bool has_one_writer_ = false;
  std::string claim_;               // empty until the first change
  bool has_checked_claim_ = false;  // since the last look or large upload
};

}  // namespace trainyard
