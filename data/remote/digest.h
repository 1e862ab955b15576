#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// The hashes that servers know files by, in hexadecimal digits.
namespace trainyard::remote {

enum class Digest : std::uint8_t { kMd5, kSha256, kGitBlob };

std::string digest_of_bytes(Digest kind, std::string_view bytes);
std::string digest_of_file(Digest kind, const std::filesystem::path& file);

}  // namespace trainyard::remote
