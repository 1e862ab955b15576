#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace trainyard::data {

using BlockSink = std::function<void(std::string_view)>;

// By a file's first bytes.
bool is_gzip(std::string_view start);
bool is_xz_or_bzip2(std::string_view start);

// Gives the file's bytes in bounded, non-empty blocks. gzip, zstd, xz and bzip2 are recognized by
// content.
void read_decompressed(const std::filesystem::path& file, const BlockSink& sink);
// About as much as one block.
std::string first_decompressed(const std::filesystem::path& file);

}  // namespace trainyard::data
