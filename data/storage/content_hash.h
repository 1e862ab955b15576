#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct XXH3_state_s;

namespace trainyard::data {

// XXH3 of 128 bits, as 32 hexadecimal digits.
class ContentHash {
 public:
  ContentHash();
  void add(std::string_view bytes);
  [[nodiscard]] std::string digest() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

std::string hash_text(std::string_view text);
std::string hash_file(const std::filesystem::path& file);
// Side by side. A file that has not changed is read only once in a process.
std::vector<std::string> hash_files(const std::vector<std::filesystem::path>& files);

std::uint64_t hash_to_number(std::string_view text, std::uint64_t seed = 0);
// Evenly spread over [0, 1).
double hash_to_fraction(std::string_view text, std::uint64_t seed = 0);

}  // namespace trainyard::data
