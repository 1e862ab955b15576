#include "data/storage/content_hash.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <future>
#include <map>
#include <mutex>

#include "data/storage/files.h"

namespace trainyard::data {

ContentHash::ContentHash()
    : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  XXH3_128bits_reset(state_.get());
}

void ContentHash::add(std::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string ContentHash::digest() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string hash_text(std::string_view text) {
  ContentHash hash;
  hash.add(text);
  return hash.digest();
}

std::string hash_file(const std::filesystem::path& file) {
  ContentHash hash;
  File input = File::for_reading(file);
  for (std::string block = input.read_block(); !block.empty(); block = input.read_block()) {
    hash.add(block);
  }
  return hash.digest();
}

std::vector<std::string> hash_files(const std::vector<std::filesystem::path>& files) {
  constexpr std::size_t kAtOnce = 16;
  static std::mutex guard;
  static std::map<std::string, std::shared_future<std::string>> known;
  const std::scoped_lock lock(guard);
  std::vector<std::shared_future<std::string>> started;
  for (const std::filesystem::path& file : files) {
    if (started.size() >= kAtOnce) started[started.size() - kAtOnce].wait();
    struct stat status{};
    stat(file.c_str(), &status);  // a missing file is the reader's to report
    std::shared_future<std::string>& hash =
        known[fmt::format("{} {} {} {}.{}", file.string(), status.st_ino, status.st_size,
                          status.st_ctim.tv_sec, status.st_ctim.tv_nsec)];
    if (!hash.valid()) hash = std::async(std::launch::async, hash_file, file);
    started.push_back(hash);
  }
  std::vector<std::string> hashes;
  hashes.reserve(started.size());
  for (const auto& hash : started) hashes.push_back(hash.get());
  return hashes;
}

std::uint64_t hash_to_number(std::string_view text, std::uint64_t seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

double hash_to_fraction(std::string_view text, std::uint64_t seed) {
  return static_cast<double>(hash_to_number(text, seed) >> 11U) * 0x1p-53;
}

}  // namespace trainyard::data
