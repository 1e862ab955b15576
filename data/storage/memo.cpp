#include "data/storage/memo.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <chrono>
#include <utility>

#include "data/storage/content_hash.h"
#include "data/storage/stored_json.h"

namespace trainyard::data {
namespace {

constexpr StoredFormat kMemoFormat{"trainyard-memo", 1};

struct Stamp {
  std::string hash;
  std::int64_t bytes = 0;
  bool is_settled = true;
};

// A second change within one tick of the file system's clock would leave the times as they are.
bool is_over_a_tick_ago(const timespec& time) {
  using namespace std::chrono_literals;
  const auto then = std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  return std::chrono::system_clock::now().time_since_epoch() - then >
         (time.tv_nsec == 0 ? 2000ms : 50ms);
}

Stamp stamp_of(const std::vector<std::filesystem::path>& files) {
  Stamp stamp;
  ContentHash hash;
  for (const std::filesystem::path& file : files) {
    struct stat status{};
    stat(file.c_str(), &status);  // a missing file is the reader's to report
    hash.add(fmt::format("{} {} {}.{} {}.{}\n", status.st_size, status.st_ino,
                         status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                         status.st_ctim.tv_nsec));
    stamp.bytes += status.st_size;
    stamp.is_settled = stamp.is_settled && is_over_a_tick_ago(status.st_ctim);
  }
  stamp.hash = hash.digest();
  return stamp;
}

}  // namespace

Memo::Memo(const std::filesystem::path& folder, std::vector<std::filesystem::path> files)
    : files_(std::move(files)) {
  constexpr std::int64_t kSlowBytes = 8 << 20;
  constexpr std::size_t kSlowCount = 1000;
  const Stamp stamp = stamp_of(files_);
  stamp_ = stamp.hash;
  times_are_telling_ = stamp.is_settled;
  is_worth_saving_ = !folder.empty() && (stamp.bytes >= kSlowBytes || files_.size() >= kSlowCount);
  if (!is_worth_saving_) return;

  ContentHash names;
  for (const std::filesystem::path& file : files_)
    names.add(std::filesystem::absolute(file).string() + '\0');
  file_ = folder / fmt::format("memo-{}.json", names.digest());
  try {
    nlohmann::json stored = read_stored_json(file_, kMemoFormat);
    if (stored["stamp"] == stamp_ && stored["checksum"] == hash_text(stored["answers"].dump()))
      answers_ = stored["answers"];
  } catch (const std::invalid_argument& unusable) {
    spdlog::debug("reading the files, as {}", unusable.what());
  }
}

bool Memo::files_have_changed() const { return stamp_of(files_).hash != stamp_; }

void Memo::save() {
  if (!is_worth_saving_ || !times_are_telling_ || !std::exchange(has_news_, false)) return;
  try {
    const nlohmann::json answers = nlohmann::json::parse(to_json_text(answers_));  // all UTF-8
    write_stored_json(
        file_, kMemoFormat,
        {{"stamp", stamp_}, {"answers", answers}, {"checksum", hash_text(answers.dump())}});
  } catch (const std::exception& failure) {
    spdlog::debug("the files will be read again, as {}", failure.what());
  }
}

}  // namespace trainyard::data
