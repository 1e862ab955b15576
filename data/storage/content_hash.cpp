#include "data/storage/content_hash.h"

#include <fmt/format.h>
#include <xxhash.h>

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

std::uint64_t hash_to_number(std::string_view text, std::uint64_t seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

double hash_to_fraction(std::string_view text, std::uint64_t seed) {
  return static_cast<double>(hash_to_number(text, seed) >> 11U) * 0x1p-53;
}

}  // namespace trainyard::data
